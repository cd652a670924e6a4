// An ensemble of Langevin particles, and its steps.
//
// As in SGD, steps are taken on a trial copy of the state, which the caller may then commit. A
// record between two steps, an interrupt or a blow-up therefore leaves the path as it was.
#pragma once

#include <functional>

#include "diffusion/landscape.hpp"
#include "particles/packing.hpp"

namespace rhoflow {

template <class T> class Ensemble {
  public:
    // The arrays are packed into blocks, as in `Landscape`.
    struct State {
        std::uint64_t step = 0;
        Index accepted = 0; // the number of MALA's proposals that have been accepted
        Buffer<T> x;
        Buffer<T> lag;             // what the scheme remembers of the last step; see `Walkers`
        Buffer<T> alive;           // 1 for a particle that no wall has absorbed, and otherwise 0
        Buffer<double> exit_times; // infinite while a particle is alive; empty if no wall absorbs
    };
    // `count` steps that all have one size, except the last.
    struct Steps {
        Index count;
        double size, last_size;
        std::span<const double> temperatures; // [step][axis], or just [axis] if they are constant
    };
    // The part of the energy that Python computes. Given all the particles and the time, it adds to
    // their gradients, and to their values unless those are null.
    using Host =
        std::function<void(const T* x, const T* alive, double time, T* gradients, T* values)>;
    struct Summary {
        double energy, alive; // the mean energy, and the share of the particles that are alive
        std::vector<double> mean, variance; // of the positions, along each axis
    };

    // `x` is (count, dim), and `walls` has an entry for each axis. `timed` says that the energy
    // depends on the time. `host` may be empty.
    Ensemble(const T* x, Index count, Index dim, Scheme scheme, std::uint64_t seed,
             std::vector<Walls<T>> walls, bool timed, Host host);

    // Takes the steps from `committed`, and leaves the result in `trial`. Returns false if a
    // position has blown up.
    bool attempt(Landscape<T>& landscape, const Steps& steps);
    void commit() { std::swap(committed, trial); }

    // Sets `committed.lag` to what it is before the first step.
    void clear_lag();

    // Measures the trial state. The energy leaves out the part that `host` computes.
    Summary summary(Landscape<T>& landscape, double time) const;

    const Index count, dim, block = kernels<T>().block_size, blocks;
    const Index lag_rows; // the number of entries of `lag` for each particle
    State committed, trial;

  private:
    // How many blocks make one task for a thread, if each takes this much work.
    static Index blocks_per_task(double work) {
        return Index(std::clamp(work_for_a_thread / work, 1.0, 64.0));
    }

    WalkStep describe_step(const Steps& steps, Index number) const;
    Walkers<T> walkers(Range own, T* work, Index work_blocks, Index work_offset);
    template <class Each, class Evaluate>
    void step(const WalkStep& now, Each each, Evaluate evaluate,
              std::atomic<Index>& accepted) const;
    void step_apart(Landscape<T>& landscape, const Steps& steps, std::atomic<Index>& accepted);
    void step_together(Landscape<T>& landscape, const Steps& steps, std::atomic<Index>& accepted);

    const std::vector<Walls<T>> walls_;
    const WalkSettings<T> walk_;
    const bool timed_;
    const Host host_;
    const Index work_rows_; // the number of entries of working memory for each particle
    Buffer<T> work_;        // the working memory of all particles, if they step together
};

} // namespace rhoflow
