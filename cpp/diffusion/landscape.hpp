// The energy in which Langevin particles move: a potential V(x) and a pair interaction U(x - x'),
// each a sum of terms.
//
// Particles are packed into blocks. Positions and gradients are laid out as [block][axis][lane],
// and values as [block][lane].
#pragma once

#include <span>

#include "parallel/tasks.hpp"
#include "particles/activation.hpp"
#include "simd/dispatch.hpp"
#include "simd/langevin_kernels.hpp"

namespace rhoflow {

// The SIMD kernels for Langevin particles, in the instruction set in use.
template <class T> const LangevinKernels<T>& langevin_kernels() {
    return in_precision<T>(instruction_set().langevin);
}

// One term of the energy, with its arrays. simd/langevin_kernels.hpp says what they mean for each
// `Form`.
template <class T> struct OwnedTerm {
    Form form;
    Index count;
    std::vector<T> centre, gain, numbers;
    std::vector<Index> factors;
    const ActivationTable<T>* profile; // the function of the distance in a radial term, or null
    Compiled compiled;

    // The term as the kernels read it. A profile reports to `out_of_reach` an argument beyond its
    // range.
    Term<T> view(T* out_of_reach) const {
        return {form,
                count,
                centre.data(),
                gain.data(),
                numbers.data(),
                factors.data(),
                profile ? profile->view(out_of_reach) : Activation<T>{},
                compiled};
    }
};

template <class T> class Landscape {
  public:
    // `local` holds the terms of the potential, and the other two lists those of the interaction. A
    // `pooled` term is quadratic or a cosine, and acts through a few sums over the particles. A
    // `paired` term is summed pair by pair. `periods` has each axis's period, or 0 if it has none.
    Landscape(Index dim, std::vector<OwnedTerm<T>> local, std::vector<OwnedTerm<T>> pooled,
              std::vector<OwnedTerm<T>> paired, std::vector<T> periods);
    Landscape(const Landscape&) = delete;

    bool interacts() const { return !pooled_.empty() || !paired_.empty(); }
    // The number of entries that `scratch` must have below. Each thread needs its own.
    Index scratch_size() const { return scratch_size_; }
    // The work of `evaluate` for one block, in vector operations.
    double work() const { return work_; }

    // Writes the potential's gradients at `blocks` blocks of positions x, at this time. It also
    // writes its values, unless `values` is null.
    void evaluate(const T* x, Index blocks, double time, T* gradients, T* values, T* scratch);

    // The interaction is computed in two stages. The first takes all `count` particles as the
    // sources of the force. `alive` is 1 for each that exerts it, and 0 for the others. Both arrays
    // are read again by `interact`.
    void gather(const T* x, const T* alive, Index count);
    // The second adds the interaction's gradients at `blocks` blocks of positions x. Unless
    // `values` is null it must hold zeros, and receives numbers whose mean over the sources is the
    // interaction's energy.
    void interact(const T* x, Index blocks, double time, T* gradients, T* values, T* scratch);
    // The work of `interact` for one block, after `gather`.
    double interaction_work() const;

    // Throws if a fitted profile has been evaluated at a distance beyond its range.
    void check() { check_reach(out_of_reach_); }

    const Index dim, block = kernels<T>().block_size; // `block` is the number of lanes in one

  private:
    std::vector<Term<T>> views(const std::vector<OwnedTerm<T>>& terms);

    T out_of_reach_ = 0;
    const std::vector<OwnedTerm<T>> owned_local_, owned_pooled_, owned_paired_;
    std::vector<OwnedTerm<T>> fields_; // the mean field of each pooled term, as `gather` found it
    const std::vector<T> periods_;
    const std::vector<Term<T>> local_, pooled_, paired_;
    Sources<T> sources_{};
    Index scratch_size_;
    double work_;
};

} // namespace rhoflow
