// Langevin particles, and steps from them. As in SGD, steps go to a trial copy that the caller may
// commit.
#pragma once

#include <functional>

#include "diffusion/landscape.hpp"
#include "particles/packing.hpp"

namespace rhoflow {

template <class T> class Ensemble {
  public:
    struct State {
        std::uint64_t step = 0;
        Index accepted = 0;
        Buffer<T> x, lag, alive;
        Buffer<double> exit_times;
    };
    // Steps that all have one size but the last; `temperatures` is [step][axis], or just [axis].
    struct Steps {
        Index count;
        double size, last_size;
        std::span<const double> temperatures;
    };
    // The host's own part of the energy: adds to the packed gradients, and values unless null.
    using Host =
        std::function<void(const T* x, const T* alive, double time, T* gradients, T* values)>;
    struct Summary {
        double energy, alive;
        std::vector<double> mean, variance;
    };

    Ensemble(const T* x, Index count, Index dim, Scheme scheme, std::uint64_t seed,
             std::vector<Walls<T>> walls, bool timed, Host host);

    // Returns whether the trial state is sound.
    bool attempt(Landscape<T>& landscape, const Steps& steps);
    void commit() { std::swap(committed, trial); }

    // Sets the committed lag as it is before the first step.
    void clear_lag();

    // Of the trial state, without the host's part.
    Summary summary(Landscape<T>& landscape, double time) const;

    const Index count, dim, block = kernels<T>().block_size, blocks;
    const Index lag_rows; // the numbers that a particle keeps from its last step
    State committed, trial;

  private:
    WalkStep tick(const Steps& steps, Index number) const;
    Walkers<T> walkers(Range own, T* work, Index work_blocks, Index work_offset);
    template <class Each, class Evaluate>
    void step(const WalkStep& tick, Each each, Evaluate evaluate,
              std::atomic<Index>& accepted) const;
    void step_apart(Landscape<T>& landscape, const Steps& steps, std::atomic<Index>& accepted);
    void step_together(Landscape<T>& landscape, const Steps& steps, std::atomic<Index>& accepted);

    const std::vector<Walls<T>> walls_;
    const WalkSettings<T> walk_;
    const bool timed_;
    const Host host_;
    const Index work_rows_;
    Buffer<T> work_;
};

} // namespace rhoflow
