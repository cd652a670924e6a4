#include "diffusion/ensemble.hpp"

#include <cmath>

namespace rhoflow {

namespace {

constexpr double step_work = 130; // for each axis of a block, most of it the noise

template <class T> bool absorbs(const std::vector<Walls<T>>& walls) {
    return std::ranges::any_of(walls, [](const Walls<T>& w) {
        return std::isfinite(w.exit_low) || std::isfinite(w.exit_high);
    });
}

Index lag_rows_of(Scheme scheme, Index dim) {
    if (scheme == Scheme::euler) return 0;
    return scheme == Scheme::tamed ? 2 * dim : dim;
}

// How many rows of the working memory in `Walkers` a scheme uses, from the first on.
Index work_rows_of(Scheme scheme, Index dim, bool absorbs) {
    const Index gradient_and_noise = dim + 4;
    if (scheme == Scheme::mala) return gradient_and_noise + 2 * dim + 3;
    if (scheme == Scheme::tamed) return gradient_and_noise + 2 * dim + 1;
    return absorbs ? gradient_and_noise + dim : gradient_and_noise;
}

} // namespace

template <class T>
Ensemble<T>::Ensemble(const T* x, Index count, Index dim, Scheme scheme, std::uint64_t seed,
                      std::vector<Walls<T>> walls, bool timed, Host host)
    : count(count), dim(dim), blocks(ceil_divide(count, block)), lag_rows(lag_rows_of(scheme, dim)),
      walls_(std::move(walls)), walk_{scheme, dim, seed, walls_.data(), absorbs(walls_)},
      timed_(timed), host_(std::move(host)), work_rows_(work_rows_of(scheme, dim, walk_.absorbs)) {
    const Index lanes = blocks * block;
    committed.x = Buffer<T>(lanes * dim), committed.alive = Buffer<T>(lanes, 1);
    pack_particles(x, count, dim, committed.x.data());
    std::fill(committed.alive.data() + count, committed.alive.data() + lanes, T(0));
    clear_lag();
    if (!walk_.absorbs) return;
    committed.exit_times = Buffer<double>(lanes, INFINITY);
    parallel_for(count, double(4 * dim), [&](Range own) {
        for (Index i = own.begin; i < own.end; ++i)
            for (Index axis = 0; axis < dim; ++axis)
                if (x[i * dim + axis] <= walls_[axis].exit_low ||
                    x[i * dim + axis] >= walls_[axis].exit_high)
                    committed.alive[i] = 0, committed.exit_times[i] = 0;
    });
}

template <class T> void Ensemble<T>::clear_lag() {
    committed.lag = Buffer<T>(blocks * lag_rows * block, 0);
    if (walk_.scheme != Scheme::tamed) return;
    for (Index b = 0; b < blocks; ++b)
        std::copy_n(&committed.x[b * dim * block], dim * block,
                    &committed.lag[b * lag_rows * block]);
}

template <class T> bool Ensemble<T>::attempt(Landscape<T>& landscape, const Steps& steps) {
    trial.x.assign(committed.x), trial.lag.assign(committed.lag),
        trial.exit_times.assign(committed.exit_times);
    if (walk_.absorbs || !trial.alive.size()) trial.alive.assign(committed.alive);
    trial.step = committed.step + steps.count, trial.accepted = committed.accepted;
    if (steps.count == 0) return true;

    std::atomic<Index> accepted{0};
    host_ || landscape.interacts() ? step_together(landscape, steps, accepted)
                                   : step_apart(landscape, steps, accepted);
    landscape.check();
    trial.accepted += accepted;
    return 0 == parallel_sum(trial.x.size(), 0.5, [x = trial.x.data()](Range own) {
               T unsound = 0;
               for (Index at = own.begin; at < own.end; ++at)
                   unsound = std::abs(x[at]) < blow_up_limit<T> ? unsound : 1;
               return double(unsound);
           });
}

template <class T> WalkStep Ensemble<T>::tick(const Steps& steps, Index number) const {
    const std::uint64_t step = committed.step + number;
    return {step, double(step) * steps.size,
            number + 1 == steps.count ? steps.last_size : steps.size,
            steps.temperatures.data() + (Index(steps.temperatures.size()) > dim ? number * dim : 0),
            number == 0};
}

// The working memory has each of its arrays for `work_blocks` blocks, and ours begin at the offset.
template <class T>
Walkers<T> Ensemble<T>::walkers(Range own, T* work, Index work_blocks, Index work_offset) {
    Index used = 0;
    const auto next = [&](Index rows) {
        used += rows;
        return used > work_rows_
                   ? nullptr
                   : work + ((used - rows) * work_blocks + work_offset * rows) * block;
    };
    const auto part = [&](auto& array, Index rows) {
        return array.size() ? array.data() + own.begin * rows * block : nullptr;
    };
    return {own.begin * block,
            count - 1,
            own.end - own.begin,
            part(trial.x, dim),
            part(trial.alive, 1),
            part(trial.lag, lag_rows),
            part(trial.exit_times, 1),
            next(dim),
            next(4),
            next(dim),
            next(dim),
            next(1),
            next(1),
            next(1)};
}

// each(body) runs body(walkers) on the particles; evaluate(proposed) fills in their gradients.
template <class T>
template <class Each, class Evaluate>
void Ensemble<T>::step(const WalkStep& tick, Each each, Evaluate evaluate,
                       std::atomic<Index>& accepted) const {
    const LangevinKernels<T>& simd = langevin_kernels<T>();
    const bool mala = walk_.scheme == Scheme::mala;
    if (!mala || tick.fresh || timed_) evaluate(false);
    if (walk_.scheme == Scheme::tamed) {
        for (int round = 0;; ++round) {
            std::atomic<bool> searching{false};
            each([&](const Walkers<T>& w) {
                if (simd.look_ahead(walk_, w, tick, round == 0)) searching = true;
            });
            if (!searching) break;
            evaluate(true);
        }
    }
    each([&](const Walkers<T>& w) { simd.move(walk_, w, tick); });
    if (!mala) return;
    evaluate(true);
    each([&](const Walkers<T>& w) { accepted += simd.accept(walk_, w, tick); });
}

// Particles that do not meet take all their steps a few blocks at a time, in the first cache.
template <class T>
void Ensemble<T>::step_apart(Landscape<T>& landscape, const Steps& steps,
                             std::atomic<Index>& accepted) {
    const Index run =
        walk_.absorbs ? 1
                      : std::clamp<Index>(std::min(128 / (work_rows_ + dim), blocks / 8), 1, 16);
    const Index work_size = run * work_rows_ * block;
    const double work = double(run * steps.count) * (step_work * double(dim) + landscape.work());
    Tasks<T>(work_size + landscape.scratch_size())
        .run(ceil_divide(blocks, run), work, [&](Index task, T* scratch) {
            const Walkers<T> w =
                walkers({task * run, std::min(blocks, (task + 1) * run)}, scratch, run, 0);
            std::atomic<Index> own{0};
            for (Index number = 0; number < steps.count; ++number) {
                if (walk_.absorbs && number % 16 == 0 &&
                    std::count(w.alive, w.alive + block, T(1)) == 0)
                    break;
                const WalkStep now = tick(steps, number);
                const auto evaluate = [&](bool proposed) {
                    landscape.evaluate(proposed ? w.trial : w.x, w.blocks, now.time,
                                       proposed ? w.trial_gradient : w.gradient,
                                       proposed ? w.trial_value : w.value, scratch + work_size);
                };
                step(now, [&](auto body) { body(w); }, evaluate, own);
            }
            accepted += own;
        });
}

template <class T>
void Ensemble<T>::step_together(Landscape<T>& landscape, const Steps& steps,
                                std::atomic<Index>& accepted) {
    if (!work_.size()) work_ = Buffer<T>(blocks * work_rows_ * block);
    const Walkers<T> all = walkers({0, blocks}, work_.data(), blocks, 0);
    Tasks<T> tasks(landscape.scratch_size());
    const auto in_runs = [&](double work, auto body) {
        const auto run = Index(std::clamp(work_for_a_thread / work, 1.0, 64.0));
        tasks.run(ceil_divide(blocks, run), work * double(run), [&](Index task, T* scratch) {
            body(walkers({task * run, std::min(blocks, (task + 1) * run)}, work_.data(), blocks,
                         task * run),
                 scratch);
        });
    };
    const auto each = [&](auto body) {
        in_runs(step_work * double(dim), [&](const Walkers<T>& w, T*) { body(w); });
    };

    for (Index number = 0; number < steps.count; ++number) {
        const WalkStep now = tick(steps, number);
        const auto evaluate = [&](bool proposed) {
            landscape.gather(proposed ? all.trial : all.x, all.alive, count);
            in_runs(double(8 * dim) + landscape.work() + landscape.interaction_work(),
                    [&](const Walkers<T>& w, T* scratch) {
                        const T* points = proposed ? w.trial : w.x;
                        T* gradients = proposed ? w.trial_gradient : w.gradient;
                        landscape.evaluate(points, w.blocks, now.time, gradients,
                                           proposed ? w.trial_value : w.value, scratch);
                        landscape.interact(points, w.blocks, now.time, gradients, nullptr, scratch);
                    });
            landscape.check();
            if (host_)
                host_(proposed ? all.trial : all.x, all.alive, now.time,
                      proposed ? all.trial_gradient : all.gradient,
                      proposed ? all.trial_value : all.value);
        };
        step(now, each, evaluate, accepted);
    }
}

template <class T>
Ensemble<T>::Summary Ensemble<T>::summary(Landscape<T>& landscape, double time) const {
    landscape.gather(trial.x.data(), trial.alive.data(), count);
    const double work =
        double(8 * (dim + 1) * block) + landscape.work() + landscape.interaction_work();
    const auto run = Index(std::clamp(work_for_a_thread / work, 1.0, 64.0));
    const Index runs = ceil_divide(blocks, run), width = 2 + 2 * dim;
    // Moments are about the first particle, so that a distant cloud keeps its variance.
    std::vector<double> sums(runs * width);
    Tasks<T>((dim + 2) * block + landscape.scratch_size())
        .run(runs, work * double(run), [&](Index task, T* gradient) {
            T *own = gradient + dim * block, *shared = own + block, *scratch = shared + block;
            double* out = &sums[task * width];
            for (Index b = task * run; b < std::min(blocks, (task + 1) * run); ++b) {
                const T *x = &trial.x[b * dim * block], *alive = &trial.alive[b * block];
                const Index used = std::min(block, count - b * block);
                landscape.evaluate(x, 1, time, gradient, own, scratch);
                std::fill_n(shared, block, T(0));
                landscape.interact(x, 1, time, gradient, shared, scratch);
                double energy = 0, living = 0;
                for (Index lane = 0; lane < used; ++lane)
                    energy += own[lane] + alive[lane] * shared[lane], living += alive[lane];
                out[0] += energy, out[1] += living;
                for (Index axis = 0; axis < dim; ++axis) {
                    double first = 0, second = 0;
                    for (Index lane = 0; lane < used; ++lane) {
                        const double gap = double(x[axis * block + lane]) - trial.x[axis * block];
                        first += gap, second += gap * gap;
                    }
                    out[2 + axis] += first, out[2 + dim + axis] += second;
                }
            }
        });
    landscape.check();
    for (Index at = width; at < runs * width; ++at) sums[at % width] += sums[at];
    const auto n = double(count);
    Summary summary{sums[0] / n, sums[1] / n, {}, {}};
    for (Index axis = 0; axis < dim; ++axis) {
        const double shift = sums[2 + axis] / n;
        summary.mean.push_back(trial.x[axis * block] + shift);
        summary.variance.push_back(std::max(sums[2 + dim + axis] / n - shift * shift, 0.0));
    }
    return summary;
}

template class Ensemble<float>;
template class Ensemble<double>;

} // namespace rhoflow
