// SGD's state, and steps from it. Steps go to a trial copy, which the caller may commit; so a
// record between two blocks, an interrupt or a blow-up leaves the path as it was.
#pragma once

#include <optional>

#include "particles/forces.hpp"
#include "particles/motion.hpp"
#include "particles/online.hpp"

namespace rhoflow {

template <class T> class Sgd {
  public:
    struct State {
        std::uint64_t step = 0;
        Buffer<T> theta;
        Buffer<T> carry;   // empty unless the steps use one; see simd/carry.hpp
        Buffer<T> moments; // [block][moment][row][lane]
    };

    Sgd(const Cloud<T>& start, std::uint64_t seed, Index batch, const MotionSettings& motion,
        Optimizer optimizer, bool noisy);

    // Where the coming steps get their velocities. Step k reads from position k * batch.
    void feed(const SampleStream& samples, bool ridge_units);
    void feed(std::unique_ptr<Forces<T>> forces);

    // Commit only a multiple of this many steps.
    Index block_steps() const { return online_ ? online_->block_steps() : 1; }

    // Takes a step of each size from the committed state. `temperatures` is empty or as long.
    // Returns how many states on the way had sound predictions: all of them, or the trial is void.
    Index attempt(const ActivationTable<T>& activation, std::span<const double> sizes,
                  std::span<const double> temperatures);
    void commit() { std::swap(committed, trial); }

    const Cloud<T>& cloud;
    const std::uint64_t seed;
    const Index batch, moment_count;
    State committed, trial;

  private:
    Index sweep_steps(const ActivationTable<T>& activation, std::span<const double> sizes,
                      std::span<const double> temperatures);
    bool trial_is_finite() const;

    const OwnedMotion<T> motion_;
    const Optimizer optimizer_;
    const bool noisy_;
    std::optional<OnlineSgd<T>> online_;
    std::unique_ptr<Forces<T>> forces_;
};

} // namespace rhoflow
