#include "diffusion/ensemble.hpp"

#include <cmath>
#include <stdexcept>

namespace rhoflow {

namespace {

constexpr double step_work = 130; // for each axis of a block; most of it is for the noise
constexpr Index noise_rows = 4;   // the noise is drawn four numbers at a time
// Independent particles step in runs of blocks that have at most this many rows, to fit the L1
// cache.
constexpr Index cached_rows = 128, most_cached_blocks = 16;
// A block whose particles have all been absorbed stops stepping. That is checked this often.
constexpr Index steps_per_exit_check = 16;

// The positions at which a scheme asks for the energy.
enum class Positions { current, proposed };

// Where one evaluation of the energy reads its positions and writes its results.
template <class T> struct Evaluation {
    const T* x;
    T *gradients, *values;
};

template <class T> Evaluation<T> arrays_for(Positions positions, const Walkers<T>& w) {
    if (positions == Positions::proposed) return {w.trial, w.trial_gradient, w.trial_value};
    return {w.x, w.gradient, w.value};
}

template <class T> bool absorbs(const std::vector<Walls<T>>& walls) {
    return std::ranges::any_of(walls, [](const Walls<T>& w) {
        return std::isfinite(w.exit_low) || std::isfinite(w.exit_high);
    });
}

Index lag_rows_of(Scheme scheme, Index dim) {
    switch (scheme) {
    case Scheme::euler: return 0;
    case Scheme::leimkuhler_matthews:
    case Scheme::mala: return dim;
    case Scheme::tamed: return 2 * dim;
    }
    throw std::invalid_argument("unknown scheme");
}

// How many rows of working memory a scheme uses. It uses the arrays of `Walkers` in their order,
// from the first on.
Index work_rows_of(Scheme scheme, Index dim, bool absorbs) {
    const Index gradient_and_noise = dim + noise_rows;
    switch (scheme) {
    case Scheme::euler:
    case Scheme::leimkuhler_matthews:
        return absorbs ? gradient_and_noise + dim : gradient_and_noise;
    case Scheme::tamed: return gradient_and_noise + 2 * dim + 1;
    case Scheme::mala: return gradient_and_noise + 2 * dim + 3;
    }
    throw std::invalid_argument("unknown scheme");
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
    // A particle that starts on or beyond an absorbing wall exits at time 0.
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
    // The tamed scheme remembers the last position, which at first is the current one.
    for (Index b = 0; b < blocks; ++b)
        std::copy_n(&committed.x[b * dim * block], dim * block,
                    &committed.lag[b * lag_rows * block]);
}

template <class T> bool Ensemble<T>::attempt(Landscape<T>& landscape, const Steps& steps) {
    trial.x.assign(committed.x), trial.lag.assign(committed.lag),
        trial.exit_times.assign(committed.exit_times);
    if (walk_.absorbs || trial.alive.size() == 0) trial.alive.assign(committed.alive);
    trial.step = committed.step + steps.count, trial.accepted = committed.accepted;
    if (steps.count == 0) return true;

    std::atomic<Index> accepted{0};
    if (host_ || landscape.interacts()) {
        step_together(landscape, steps, accepted);
    } else {
        step_apart(landscape, steps, accepted);
    }
    landscape.check();
    trial.accepted += accepted;
    const double unsound_ranges =
        parallel_sum(trial.x.size(), 0.5, [x = trial.x.data()](Range own) {
            T unsound = 0;
            for (Index at = own.begin; at < own.end; ++at)
                unsound = std::abs(x[at]) < blow_up_limit<T> ? unsound : 1;
            return double(unsound);
        });
    return unsound_ranges == 0;
}

template <class T> WalkStep Ensemble<T>::describe_step(const Steps& steps, Index number) const {
    const std::uint64_t step = committed.step + number;
    return {step, double(step) * steps.size,
            number + 1 == steps.count ? steps.last_size : steps.size,
            steps.temperatures.data() + (Index(steps.temperatures.size()) > dim ? number * dim : 0),
            number == 0};
}

// Returns the kernels' view of the blocks `own` of the trial state. `work` holds each array of
// working memory for `work_blocks` blocks, and these blocks use the ones from `work_offset` on. An
// array that the scheme does not use is null.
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
        return array.size() > 0 ? array.data() + own.begin * rows * block : nullptr;
    };
    return {own.begin * block,
            count - 1,
            own.end - own.begin,
            part(trial.x, dim),
            part(trial.alive, 1),
            part(trial.lag, lag_rows),
            part(trial.exit_times, 1),
            next(dim),
            next(noise_rows),
            next(dim),
            next(dim),
            next(1),
            next(1),
            next(1)};
}

// Takes one step. each(body) must call body(walkers) on all the particles that step, and
// evaluate(positions) must write the energy's gradients at those `Positions`.
template <class T>
template <class Each, class Evaluate>
void Ensemble<T>::step(const WalkStep& now, Each each, Evaluate evaluate,
                       std::atomic<Index>& accepted) const {
    const LangevinKernels<T>& simd = langevin_kernels<T>();
    const bool mala = walk_.scheme == Scheme::mala;
    // MALA still has the gradient from its last step, unless the energy has changed with the time.
    if (!mala || now.fresh || timed_) evaluate(Positions::current);
    if (walk_.scheme == Scheme::tamed) {
        for (int round = 0;; ++round) {
            std::atomic<bool> searching{false};
            each([&](const Walkers<T>& w) {
                if (simd.look_ahead(walk_, w, now, round == 0)) searching = true;
            });
            if (!searching) break;
            evaluate(Positions::proposed);
        }
    }
    each([&](const Walkers<T>& w) { simd.move(walk_, w, now); });
    if (!mala) return;
    evaluate(Positions::proposed);
    each([&](const Walkers<T>& w) { accepted += simd.accept(walk_, w, now); });
}

// Particles that do not interact take all their steps a few blocks at a time, within the L1 cache.
template <class T>
void Ensemble<T>::step_apart(Landscape<T>& landscape, const Steps& steps,
                             std::atomic<Index>& accepted) {
    const Index run =
        walk_.absorbs ? 1
                      : std::clamp<Index>(std::min(cached_rows / (work_rows_ + dim), blocks / 8), 1,
                                          most_cached_blocks);
    const Index work_size = run * work_rows_ * block;
    const double work = double(run * steps.count) * (step_work * double(dim) + landscape.work());
    Tasks<T>(work_size + landscape.scratch_size())
        .run(ceil_divide(blocks, run), work, [&](Index task, T* scratch) {
            const Walkers<T> w =
                walkers({task * run, std::min(blocks, (task + 1) * run)}, scratch, run, 0);
            std::atomic<Index> own{0};
            for (Index number = 0; number < steps.count; ++number) {
                if (walk_.absorbs && number % steps_per_exit_check == 0 &&
                    std::count(w.alive, w.alive + block, T(1)) == 0)
                    break;
                const WalkStep now = describe_step(steps, number);
                const auto evaluate = [&](Positions positions) {
                    const Evaluation<T> at = arrays_for(positions, w);
                    landscape.evaluate(at.x, w.blocks, now.time, at.gradients, at.values,
                                       scratch + work_size);
                };
                step(now, [&](auto body) { body(w); }, evaluate, own);
            }
            accepted += own;
        });
}

// Particles that interact, or whose energy Python computes, all take each step at the same time.
template <class T>
void Ensemble<T>::step_together(Landscape<T>& landscape, const Steps& steps,
                                std::atomic<Index>& accepted) {
    if (work_.size() == 0) work_ = Buffer<T>(blocks * work_rows_ * block);
    const Walkers<T> all = walkers({0, blocks}, work_.data(), blocks, 0);
    Tasks<T> tasks(landscape.scratch_size());
    const auto in_runs = [&](double work, auto body) {
        const Index run = blocks_per_task(work);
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
        const WalkStep now = describe_step(steps, number);
        const auto evaluate = [&](Positions positions) {
            const Evaluation<T> whole = arrays_for(positions, all);
            landscape.gather(whole.x, all.alive, count);
            in_runs(
                double(8 * dim) + landscape.work() + landscape.interaction_work(),
                [&](const Walkers<T>& w, T* scratch) {
                    const Evaluation<T> at = arrays_for(positions, w);
                    landscape.evaluate(at.x, w.blocks, now.time, at.gradients, at.values, scratch);
                    landscape.interact(at.x, w.blocks, now.time, at.gradients, nullptr, scratch);
                });
            landscape.check();
            if (host_) host_(whole.x, all.alive, now.time, whole.gradients, whole.values);
        };
        step(now, each, evaluate, accepted);
    }
}

template class Ensemble<float>;
template class Ensemble<double>;

} // namespace rhoflow
