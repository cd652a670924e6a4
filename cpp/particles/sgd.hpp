// `Sgd`, the state of stochastic gradient descent and the steps from it.
//
// Steps are taken on a trial copy of the state, which the caller may then commit. So a record at a
// time between two commits, an interrupt or a blow-up leaves the path as it was.
#pragma once

#include <optional>

#include "particles/motion.hpp"
#include "particles/online.hpp"
#include "particles/optimizer.hpp"

namespace rhoflow {

template <class T> class Sgd {
  public:
    struct State {
        std::uint64_t step = 0; // how many have been taken
        Buffer<T> theta;        // packed
        Buffer<T> carry;        // packed, or empty if the steps use none; see simd/carry.hpp
        Buffer<T> moments;      // the optimizer's, [block][moment][column][lane]
    };

    // The cloud must outlive this. `noisy` says whether any step may have a temperature.
    Sgd(const Cloud<T>& start, std::uint64_t seed, const Protocol& protocol,
        const MotionSettings& motion, std::shared_ptr<Optimizer<T>> optimizer, bool noisy);

    // These say where the coming steps get their velocities, and one must be called before the
    // first. Step k reads the samples from position (k / reuse) * batch on. `may_fuse` allows
    // the faster way of `OnlineSgd`, which suits only ridge units that need no carry.
    void feed(const SampleStream& samples, bool may_fuse);
    void feed(std::unique_ptr<Forces<T>> forces);

    // Commit only after a multiple of this many steps, or the path's rounding would depend on when.
    Index steps_at_once() const { return online_ ? online_->steps_at_once() : 1; }

    // Takes a step of each size from the committed state, and leaves the result in `trial`.
    // `temperatures` is empty, or has one for each step. Returns the number of steps if all went
    // well. A smaller number is that of the step at which the network blew up, and the trial is
    // then void.
    Index attempt(const ActivationTable<T>& activation, std::span<const double> sizes,
                  std::span<const double> temperatures);

    // Makes the trial the committed state.
    void commit() { std::swap(committed, trial); }

    const Cloud<T>& cloud;
    const std::uint64_t seed;
    const Index batch;
    const Index moment_count; // how many numbers the optimizer keeps for each parameter
    State committed, trial;

  private:
    Index step_by_forces(const ActivationTable<T>& activation, std::span<const double> sizes,
                         std::span<const double> temperatures);
    bool trial_is_finite() const;

    const OwnedMotion<T> motion_;
    const std::shared_ptr<Optimizer<T>> optimizer_;
    const bool is_plain_; // whether a step is just theta += size * drift, on a new batch
    std::optional<OnlineSgd<T>> online_; // if this is set, it takes the steps
    Gradient<T> gradient_;
};

} // namespace rhoflow
