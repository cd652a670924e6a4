#include "natural/quasi_newton.hpp"

namespace rhoflow {

namespace {

using Vector = std::vector<double>;

double dot(const Vector& left, const Vector& right) {
    return rhoflow::dot(left.data(), right.data(), Index(left.size()));
}

void add(double gain, const double* __restrict from, Index count, double* __restrict to) {
    for (Index at = 0; at < count; ++at) to[at] += gain * from[at];
}

void add(double gain, const Vector& from, Vector& to) {
    add(gain, from.data(), Index(from.size()), to.data());
}

// The loss, and the velocity in the factor's coordinates, where the gradient is -alpha^2 times it.
struct Point {
    Vector theta, velocity;
    double loss;
};

class WhitenedLoss {
  public:
    WhitenedLoss(const QuasiNewton& method, const Cloud<double>& cloud,
                 const ActivationTable<double>& activation, const Data& data)
        : method_(method), cloud_(cloud), activation_(activation), size_(method.factor.rows),
          sweep_(cloud, {data}, data.samples,
                 method.columns.back() < cloud.shape.outputs ? PullBack::outer : PullBack::all),
          packed_(cloud.theta.size()), velocity_(cloud.shape.width * cloud.shape.parameters()) {}

    Point at(Vector theta) {
        cloud_.pack(theta.data(), packed_.data());
        const Score score = sweep_.run(
            {.theta = packed_.data(), .activation = activation_, .with_loss = true},
            [&](Index block, double* v) { cloud_.unpack_block(block, v, velocity_.data()); });
        Vector v(size_);
        for_each_moving([&](Index i, Index at, double root) { v[i] = root * velocity_[at]; });
        for (Index i = 0; i < size_; ++i)
            add(-(v[i] /= *diagonal(i)), diagonal(i) + 1, size_ - i - 1, v.data() + i + 1);
        const bool sound = std::ranges::all_of(theta, [](double x) { return std::abs(x) < 1e15; });
        return {std::move(theta), std::move(v), sound ? score.loss : INFINITY};
    }

    Point after(const Point& start, Vector step) {
        for (Index i = size_ - 1; i >= 0; --i)
            step[i] =
                (step[i] - rhoflow::dot(diagonal(i) + 1, step.data() + i + 1, size_ - i - 1)) /
                *diagonal(i);
        Vector theta = start.theta;
        for_each_moving([&](Index i, Index at, double root) { theta[at] += step[i] / root; });
        return at(std::move(theta));
    }

  private:
    const double* diagonal(Index row) const { return method_.factor.data + row * (size_ + 1); }

    // Calls body(place in a vector, place in theta, the root of that particle's mass).
    template <class Body> void for_each_moving(Body body) const {
        for (Index particle = 0, i = 0; particle < cloud_.shape.width; ++particle) {
            const double root = std::sqrt(cloud_.scaled_masses[particle] / cloud_.alpha);
            for (const Index column : method_.columns)
                body(i++, particle * cloud_.shape.parameters() + column, root);
        }
    }

    const QuasiNewton& method_;
    const Cloud<double>& cloud_;
    const ActivationTable<double>& activation_;
    const Index size_;
    Sweep<double> sweep_;
    Buffer<double> packed_, velocity_;
};

// A step, the fall in the velocity along it, and their product.
struct Secant {
    Vector step, fall;
    double curvature;
};

// The two-loop recursion.
Vector next_step(const std::vector<Secant>& secants, Vector step) {
    if (secants.empty()) return step;
    Vector shares(secants.size());
    for (std::size_t k = secants.size(); k-- > 0;)
        add(-(shares[k] = dot(secants[k].step, step) / secants[k].curvature), secants[k].fall,
            step);
    const double scale = secants.back().curvature / dot(secants.back().fall, secants.back().fall);
    for (double& entry : step) entry *= scale;
    for (std::size_t k = 0; k < secants.size(); ++k)
        add(shares[k] - dot(secants[k].fall, step) / secants[k].curvature, secants[k].step, step);
    return step;
}

} // namespace

double descend_by_quasi_newton(const QuasiNewton& method, const Cloud<double>& cloud,
                               const ActivationTable<double>& activation, const Data& data,
                               double* theta) {
    WhitenedLoss loss(method, cloud, activation, data);
    Point now = loss.at({theta, theta + cloud.shape.width * cloud.shape.parameters()});
    std::vector<Secant> secants;
    double agreement = 0;
    for (Index taken = 0; taken < method.most_steps && now.loss > method.enough; ++taken) {
        Vector step = next_step(secants, now.velocity);
        const double slope = cloud.alpha * cloud.alpha * dot(step, now.velocity);
        if (!(slope > 1e-15 * now.loss)) break; // the gain would be lost in rounding
        Point next = loss.after(now, step);
        if (taken == 0) agreement = (now.loss - next.loss) / (slope / 2);
        if (!(next.loss < now.loss)) { // back to the least of a parabola
            const double share = std::fmax(slope / 2 / (next.loss - now.loss + slope), 0.1);
            for (double& entry : step) entry *= share;
            if (next = loss.after(now, step); !(next.loss < now.loss)) break;
        }
        add(-1, next.velocity, now.velocity);
        if (const double curvature = dot(step, now.velocity); curvature > 0)
            secants.push_back({std::move(step), std::move(now.velocity), curvature});
        now = std::move(next);
    }
    std::ranges::copy(now.theta, theta);
    return std::fmax(agreement, 0);
}

} // namespace rhoflow
