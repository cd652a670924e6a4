#include "diffusion/sinkhorn.hpp"

#include <cmath>

namespace rhoflow {

namespace {

constexpr Index most_lanes = 8;          // the number of doubles in the widest SIMD vector
constexpr double epsilon_in_cells = 0.6; // eps over the square of a cell's width; see sinkhorn.hpp
constexpr double least_mass = 1e-300;    // an empty cell counts as this, which has a logarithm
constexpr Index most_iterations = 200'000;
// A cold start divides eps by `eps_ratio` from stage to stage, and solves each stage only roughly.
constexpr double eps_ratio = 4, stage_tolerance = 1e-2;
constexpr Index stage_iterations = 30;
// The rounds of `scale_symmetrically` for a first guess, and for a result.
constexpr int rough_rounds = 3, exact_rounds = 30;
// A proximal step's residual must also be below `moved_share` of the mass that it moves, or else
// below `least_residual`. Otherwise a step that moves little mass would be all error.
constexpr double moved_share = 1e-3, least_residual = 1e-9;

double epsilon_for(const Grid& grid) {
    const double widest =
        *std::max_element(grid.spacing.begin() + grid.first_axis(), grid.spacing.end());
    return epsilon_in_cells * widest * widest;
}

// Returns a change in a log-scaling, over-relaxed by the share `extra`. An overshoot acts
// exponentially on the mass, so a large one is held to what still lowers the objective.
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
        for (Index i = own.begin; i < own.end; ++i)
            out[i] = std::log(std::max(masses[i], least_mass));
    });
}

void Sinkhorn::exponentiate(const Buffer<double>& in, Buffer<double>& out) const {
    parallel_for(in.size() / most_lanes, 30, [&](Range own) {
        grid_kernels().exponentials(&in[own.begin * most_lanes], (own.end - own.begin) * most_lanes,
                                    &out[own.begin * most_lanes]);
    });
}

// Writes log(K exp(in)), one axis at a time. A periodic axis is given a copy of itself on each
// side.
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
                std::copy_n(line, copied * lanes, scratch);
                std::copy_n(line, copied * lanes, line + length * lanes);
                grid_kernels().soft_c_transform(line, {-copied, length + copied}, length, variance,
                                                result);
                for (Index i = 0; i < length; ++i)
                    for (Index lane = 0; lane < lanes; ++lane)
                        out[starts[lane] + i * apart] = result[i * lanes + lane];
            });
    }
}

// Moves `scaling`, which is log d, toward the solution of d (K d) = masses. Each round at least
// halves the error. The last round's error is left in `blurred_`.
void Sinkhorn::scale_symmetrically(const Buffer<double>& log_masses, double eps,
                                   Buffer<double>& scaling, int rounds) {
    for (; rounds > 0; --rounds) {
        soft_c_transform(scaling, eps, blurred_);
        for_each_cell([d = scaling.data(), p = log_masses.data(), Kd = blurred_.data()](Index i) {
            Kd[i] = p[i] - d[i] - Kd[i];
            d[i] += Kd[i] / 2;
        });
    }
}

// Runs Sinkhorn's iteration at one eps, for at most `most` iterations, and returns its residual.
// The first marginal is p = a (K b). If p is free, its optimum makes potential + temperature log p
// + eps log(a / d) constant.
double Sinkhorn::iterate(const Problem& problem, double eps, double tolerance, Index most) {
    const double freedom = problem.given ? 0 : eps / (eps + problem.temperature);
    // A plain iteration multiplies the slowest mode by 1 - gap. `extra` is the best over-relaxation
    // for that mode.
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
        update_b(iteration > 0 ? extra : 0);
        soft_c_transform(b_, eps, blurred_);
        // `blurred` becomes the change in log a that would satisfy the first marginal's condition.
        parallel_for(grid.cells(), 3, [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i) {
                p[i] = a[i] + blurred[i];
                blurred[i] = problem.given ? problem.given[i] - p[i]
                                           : freedom * (d[i] - a[i] - problem.potential[i] / eps) -
                                                 (1 - freedom) * p[i];
            }
        });
        // For a free p the constant in that condition is chosen to leave the total mass as it is.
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
            scale_symmetrically(marginal_, eps, d_, 1);
            residual +=
                freedom * total([=](Index i) { return mass[i] * std::abs(blurred[i]); }) / whole;
        }
        const auto moved = [=](Index i) { return std::abs(mass[i] - problem.end[i]); };
        if (iteration < most &&
            (residual > tolerance ||
             (!problem.given && residual > least_residual + moved_share * total(moved))))
            continue;
        // That residual is weighted by p. It misses cells that have no mass yet, and mass of q that
        // has been lost, so both marginals are checked too.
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

// Solves the problem, and returns its residual. A cold start comes down in stages from a larger
// eps, at which mass moves further in each iteration.
double Sinkhorn::solve(const Problem& problem, double tolerance, Start start) {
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
    if (start == Start::cold) {
        const double reach = problem.given ? spread_ : problem.temperature;
        double eps = epsilon;
        while (eps * eps_ratio * eps_ratio < reach) eps *= eps_ratio;
        for_each_cell([a = a_.data(), d = d_.data(), q = source_.data()](Index i) {
            a[i] = d[i] = q[i] / 2;
        });
        scale_symmetrically(source_, eps, d_, rough_rounds);
        a_.assign(d_);
        for (; eps > epsilon; eps /= eps_ratio) {
            if (problem.given) {
                d_.assign(a_);
                for_each_cell([d = d_.data(), p = problem.given](Index i) { d[i] = p[i] / 2; });
            }
            iterate(problem, eps, stage_tolerance, stage_iterations);
            // The next stage starts with the same transport potential, eps log(a / d).
            for_each_cell([a = a_.data(), d = d_.data()](Index i) {
                a[i] = d[i] + eps_ratio * (a[i] - d[i]);
            });
        }
    }
    return iterate(problem, epsilon, tolerance, most_iterations);
}

double Sinkhorn::proximal(const double* masses, const double* potential, double temperature,
                          double tolerance, Start start, double* out) {
    set_logs(masses, source_);
    const double residual = solve({nullptr, masses, potential, temperature}, tolerance, start);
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
    const double residual = solve({given.data(), to, nullptr, 0}, tolerance, Start::cold);
    for_each_cell([d = d_.data(), e = other.data(), p = given.data(), q = source_.data()](Index i) {
        d[i] = p[i] / 2, e[i] = q[i] / 2;
    });
    scale_symmetrically(given, epsilon, d_, exact_rounds),
        scale_symmetrically(source_, epsilon, other, exact_rounds);
    divergence = epsilon * total([&](Index i) {
                     return from[i] * (a_[i] - d_[i]) + to[i] * (b_[i] - other[i]);
                 });

    soft_c_transform(b_, epsilon, other), soft_c_transform(d_, epsilon, blurred_);
    for (Index i = 0; i < grid.cells(); ++i) potential[i] = epsilon * (other[i] - blurred_[i]);
    return residual;
}

} // namespace rhoflow
