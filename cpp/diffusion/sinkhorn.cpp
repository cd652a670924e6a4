#include "diffusion/sinkhorn.hpp"

#include <cmath>

namespace rhoflow {

namespace {

constexpr Index most_lanes = 8;

double epsilon_for(const Grid& grid) {
    const double widest =
        *std::max_element(grid.spacing.begin() + grid.first_axis(), grid.spacing.end());
    return 0.6 * widest * widest;
}

// Overshooting is exponential in the mass, so it is held to what still lowers the objective.
double relaxed(double change, double extra) {
    return change + extra * change / (1 + std::abs(change) / 2);
}

} // namespace

Sinkhorn::Sinkhorn(const Grid& grid)
    : grid(grid), epsilon(epsilon_for(grid)),
      tasks_(4 * most_lanes * *std::ranges::max_element(grid.shape)) {
    for (Buffer<double>* array : {&a_, &b_, &d_, &source_, &marginal_, &blurred_, &masses_})
        *array = Buffer<double>(round_up(grid.cells(), most_lanes), 0);
}

template <class Body> void Sinkhorn::for_each_cell(Body body) const { for_each_entry(a_, body); }

template <class Entry> double Sinkhorn::total(Entry entry) const {
    return sum_of(grid.cells(), entry);
}

void Sinkhorn::set_logs(const double* masses, Buffer<double>& out) const {
    parallel_for(grid.cells(), 20, [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i) out[i] = std::log(std::max(masses[i], 1e-300));
    });
}

void Sinkhorn::exponentiate(const Buffer<double>& in, Buffer<double>& out) const {
    parallel_for(in.size() / most_lanes, 30, [&](Range own) {
        grid_kernels().exponentials(&in[own.begin * most_lanes], (own.end - own.begin) * most_lanes,
                                    &out[own.begin * most_lanes]);
    });
}

// log K exp(in), axis by axis. A periodic axis has a copy of itself on each side.
void Sinkhorn::soft_c_transform(const Buffer<double>& in, double eps, Buffer<double>& out) {
    const Index lanes = kernels<double>().block_size / 2;
    const double* from = in.data();
    for (Index axis = grid.first_axis(); axis < 3; ++axis, from = out.data()) {
        const Index length = grid.shape[axis], apart = grid.apart(axis),
                    lines = grid.cells() / length;
        const double variance = eps / (grid.spacing[axis] * grid.spacing[axis]);
        tasks_.run(
            ceil_divide(lines, lanes), 400 * double(length), [&](Index task, double* scratch) {
                double *line = scratch + length * lanes, *result = scratch + 3 * length * lanes;
                Index starts[most_lanes];
                for (Index lane = 0; lane < lanes; ++lane) {
                    const Index number = std::min(task * lanes + lane, lines - 1);
                    starts[lane] = number / apart * apart * length + number % apart;
                }
                for (Index i = 0; i < length; ++i)
                    for (Index lane = 0; lane < lanes; ++lane)
                        line[i * lanes + lane] = from[starts[lane] + i * apart];
                const Index copied = grid.periodic[axis] ? length : 0;
                std::copy_n(line, copied * lanes, scratch),
                    std::copy_n(line, copied * lanes, line + length * lanes);
                grid_kernels().soft_c_transform(line, {-copied, length + copied}, length, variance,
                                                result);
                for (Index i = 0; i < length; ++i)
                    for (Index lane = 0; lane < lanes; ++lane)
                        out[starts[lane] + i * apart] = result[i * lanes + lane];
            });
    }
}

// Toward d K d = masses. Each round halves the error or better. The last one's is left in blurred_.
void Sinkhorn::balance(const Buffer<double>& log_masses, double eps, Buffer<double>& scaling,
                       int rounds) {
    for (; rounds > 0; --rounds) {
        soft_c_transform(scaling, eps, blurred_);
        for_each_cell([d = scaling.data(), p = log_masses.data(), Kd = blurred_.data()](Index i) {
            d[i] += (Kd[i] = p[i] - d[i] - Kd[i]) / 2;
        });
    }
}

// A free marginal has potential + temperature log p + eps log(a / d) constant, with p = a K b.
double Sinkhorn::iterate(const Problem& problem, double eps, double tolerance, Index most) {
    const double freedom = problem.given ? 0 : eps / (eps + problem.temperature);
    // The slowest mode falls by 1 - gap in a plain iteration; this is the best over-relaxation for
    // it.
    const double gap = std::min(1.0, freedom + eps / (4 * spread_ + eps)),
                 extra = 2 / (1 + std::sqrt(gap)) - 1;
    double *a = a_.data(), *b = b_.data(), *d = d_.data(), *p = marginal_.data(),
           *blurred = blurred_.data(), *mass = masses_.data();
    const auto update_b = [&](double extra) {
        soft_c_transform(a_, eps, blurred_);
        for_each_cell(
            [=, q = source_.data()](Index i) { b[i] += relaxed(q[i] - blurred[i] - b[i], extra); });
    };
    for (Index iteration = 0;; ++iteration, ++iterations) {
        update_b(iteration ? extra : 0);
        soft_c_transform(b_, eps, blurred_);
        parallel_for(grid.cells(), 3, [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i) {
                p[i] = a[i] + blurred[i];
                blurred[i] = problem.given ? problem.given[i] - p[i]
                                           : freedom * (d[i] - a[i] - problem.potential[i] / eps) -
                                                 (1 - freedom) * p[i];
            }
        });
        // The constant is free, and is chosen to leave the mass as it is.
        exponentiate(marginal_, masses_);
        const double whole = total([=](Index i) { return mass[i]; });
        const double shift =
            problem.given ? 0 : total([=](Index i) { return mass[i] * blurred[i]; }) / whole;
        double residual =
            total([=](Index i) { return mass[i] * std::abs(blurred[i] - shift); }) / whole;
        for_each_cell([=](Index i) {
            p[i] += blurred[i] - shift, a[i] += relaxed(blurred[i] - shift, extra);
        });
        if (!problem.given) {
            balance(marginal_, eps, d_, 1);
            residual +=
                freedom * total([=](Index i) { return mass[i] * std::abs(blurred[i]); }) / whole;
        }
        // A step that moves little mass is still wanted to a thousandth of that.
        const auto moved = [=](Index i) { return std::abs(mass[i] - problem.end[i]); };
        if (iteration < most &&
            (residual > tolerance || (!problem.given && residual > 1e-9 + 1e-3 * total(moved))))
            continue;
        // That residual is blind where there is no mass yet, or the source's has been lost.
        exponentiate(marginal_, masses_);
        residual = std::max(residual, std::abs(total([=](Index i) { return mass[i]; }) - 1));
        soft_c_transform(a_, eps, blurred_);
        for_each_cell([=](Index i) { blurred[i] += b[i]; });
        exponentiate(blurred_, masses_);
        residual = std::max(residual,
                            total([=](Index i) { return std::abs(mass[i] - problem.end[i]); }) / 2);
        if (iteration < most && residual > tolerance) continue;
        update_b(0);
        return residual;
    }
}

// A cold start comes down from a larger eps, at which mass travels further in an iteration.
double Sinkhorn::solve(const Problem& problem, double tolerance, bool warm) {
    exponentiate(source_, masses_);
    spread_ = 0;
    for (Index axis = grid.first_axis(); axis < 3; ++axis) {
        const auto place = [&](Index i) {
            return double(i / grid.apart(axis) % grid.shape[axis]) * grid.spacing[axis];
        };
        const double mean = total([&](Index i) { return masses_[i] * place(i); });
        spread_ = std::max(spread_, total([&](Index i) {
                               return masses_[i] * (place(i) - mean) * (place(i) - mean);
                           }));
    }
    spread_ += problem.temperature;
    if (!warm) {
        const double reach = problem.given ? spread_ : problem.temperature;
        double eps = epsilon;
        while (eps * 16 < reach) eps *= 4;
        for_each_cell([a = a_.data(), d = d_.data(), q = source_.data()](Index i) {
            a[i] = d[i] = q[i] / 2;
        });
        balance(source_, eps, d_, 3);
        a_.assign(d_);
        for (; eps > epsilon; eps /= 4) {
            if (problem.given)
                d_.assign(a_),
                    for_each_cell([d = d_.data(), p = problem.given](Index i) { d[i] = p[i] / 2; });
            iterate(problem, eps, 1e-2, 30);
            for_each_cell(
                [a = a_.data(), d = d_.data()](Index i) { a[i] = d[i] + 4 * (a[i] - d[i]); });
        }
    }
    return iterate(problem, epsilon, tolerance, 200'000);
}

double Sinkhorn::proximal(const double* masses, const double* potential, double temperature,
                          double tolerance, bool warm, double* out) {
    set_logs(masses, source_);
    const double residual = solve({nullptr, masses, potential, temperature}, tolerance, warm);
    soft_c_transform(b_, epsilon, blurred_);
    for_each_cell([p = marginal_.data(), a = a_.data(), Kb = blurred_.data()](Index i) {
        p[i] = a[i] + Kb[i];
    });
    exponentiate(marginal_, masses_);
    std::copy_n(masses_.data(), grid.cells(), out);
    return residual;
}

double Sinkhorn::transport(const double* from, const double* to, double tolerance,
                           double& divergence, double* potential) {
    Buffer<double> given(a_.size(), 0), other(a_.size());
    set_logs(from, given), set_logs(to, source_);
    const double residual = solve({given.data(), to, nullptr, 0}, tolerance, false);
    for_each_cell([d = d_.data(), e = other.data(), p = given.data(), q = source_.data()](Index i) {
        d[i] = p[i] / 2, e[i] = q[i] / 2;
    });
    balance(given, epsilon, d_, 30), balance(source_, epsilon, other, 30);
    divergence = epsilon * total([&](Index i) {
                     return from[i] * (a_[i] - d_[i]) + to[i] * (b_[i] - other[i]);
                 });

    soft_c_transform(b_, epsilon, other), soft_c_transform(d_, epsilon, blurred_);
    for (Index i = 0; i < grid.cells(); ++i) potential[i] = epsilon * (other[i] - blurred_[i]);
    return residual;
}

} // namespace rhoflow
