#include "natural/quasi_newton.hpp"

#include "dense/vectors.hpp"
#include "natural/lbfgs.hpp"

namespace rhoflow {

namespace {

using Vector = Lbfgs::Vector;

// A step is not taken if its predicted gain is below this share of the loss, which is rounding.
constexpr double least_gain = 1e-15;
// A step that raises the loss is shortened once, to no less than this share.
constexpr double shortest_share = 0.1;
// A point beyond the stricter of the two blow-up limits counts as having an infinite loss.
constexpr double largest_parameter = blow_up_limit<float>;

// Particles, with their loss and their velocity in the whitened coordinates. The loss's gradient
// there is -alpha^2 times that velocity.
struct Point {
    Vector theta, velocity;
    double loss;
};

// Evaluates the loss, and converts between theta and the whitened coordinates.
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
        for (Index i = 0; i < size_; ++i) { // multiply by L^-1
            v[i] /= *diagonal(i);
            add_multiple(-v[i], diagonal(i) + 1, size_ - i - 1, v.data() + i + 1);
        }
        const bool sound =
            std::ranges::all_of(theta, [](double x) { return std::abs(x) < largest_parameter; });
        return {std::move(theta), std::move(v), sound ? score.loss : INFINITY};
    }

    // Returns the point that a step in the whitened coordinates leads to.
    Point after(const Point& start, Vector step) {
        for (Index i = size_ - 1; i >= 0; --i) // multiply by L'^-1
            step[i] =
                (step[i] - dot(diagonal(i) + 1, step.data() + i + 1, size_ - i - 1)) / *diagonal(i);
        Vector theta = start.theta;
        for_each_moving([&](Index i, Index at, double root) { theta[at] += step[i] / root; });
        return at(std::move(theta));
    }

  private:
    const double* diagonal(Index row) const { return method_.factor.data + row * (size_ + 1); }

    // Calls body(index in a whitened vector, index in theta, square root of the particle's mass)
    // for each parameter that moves.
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

} // namespace

double descend_by_quasi_newton(const QuasiNewton& method, const Cloud<double>& cloud,
                               const ActivationTable<double>& activation, const Data& data,
                               double* theta) {
    WhitenedLoss loss(method, cloud, activation, data);
    Point now = loss.at({theta, theta + cloud.shape.width * cloud.shape.parameters()});
    // The velocity stands in for minus the gradient, which folds alpha^2 into the inverse Hessian.
    Lbfgs memory(method.most_steps);
    const auto precondition = [&](Vector& vector) {
        const double scale = memory.identity_scale();
        for (double& entry : vector) entry *= scale;
    };
    double agreement = 0;
    for (Index taken = 0; taken < method.most_steps && now.loss > method.enough; ++taken) {
        Vector step = memory.inverse_hessian_times(now.velocity, precondition);
        const double slope = cloud.alpha * cloud.alpha * dot(step, now.velocity);
        if (!(slope > least_gain * now.loss)) break;
        Point next = loss.after(now, step);
        if (taken == 0) agreement = (now.loss - next.loss) / (slope / 2);
        if (!(next.loss < now.loss)) { // go back to the minimum of a parabola through what is known
            const double share =
                std::fmax(slope / 2 / (next.loss - now.loss + slope), shortest_share);
            for (double& entry : step) entry *= share;
            if (next = loss.after(now, step); !(next.loss < now.loss)) break;
        }
        Vector gradient_change = std::move(now.velocity);
        add_multiple(-1, next.velocity, gradient_change);
        memory.remember(std::move(step), std::move(gradient_change));
        now = std::move(next);
    }
    std::ranges::copy(now.theta, theta);
    return std::fmax(agreement, 0);
}

} // namespace rhoflow
