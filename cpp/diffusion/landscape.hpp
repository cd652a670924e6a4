// A potential and an interaction, as sums of terms, for particles packed into blocks.
#pragma once

#include <span>

#include "parallel/tasks.hpp"
#include "particles/activation.hpp"
#include "simd/dispatch.hpp"
#include "simd/langevin_kernels.hpp"

namespace rhoflow {

template <class T> const LangevinKernels<T>& langevin_kernels() {
    return in_precision<T>(instruction_set().langevin);
}

// What a `Term` points to.
template <class T> struct OwnedTerm {
    Form form;
    Index count;
    std::vector<T> centre, gain, numbers;
    std::vector<Index> factors;
    const ActivationTable<T>* profile;
    Compiled compiled;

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
    // `pooled` interactions, quadratic or cosine, act through a few sums; `paired` ones pair by
    // pair.
    Landscape(Index dim, std::vector<OwnedTerm<T>> local, std::vector<OwnedTerm<T>> pooled,
              std::vector<OwnedTerm<T>> paired, std::vector<T> periods);
    Landscape(const Landscape&) = delete;

    bool interacts() const { return !pooled_.empty() || !paired_.empty(); }
    Index scratch_size() const { return scratch_size_; }
    double work() const { return work_; } // of the potential, for a block

    // Writes the potential's gradients and, unless `values` is null, its values.
    void evaluate(const T* x, Index blocks, double time, T* gradients, T* values, T* scratch);

    // The interaction takes two stages. `gather` reads all `count` particles, and `interact` then
    // adds to some blocks' gradients. To values that begin as 0 it gives numbers whose mean is its
    // energy.
    void gather(const T* x, const T* alive, Index count);
    void interact(const T* x, Index blocks, double time, T* gradients, T* values, T* scratch);
    double interaction_work() const;

    // Throws if a fitted profile was asked for a distance beyond its reach.
    void check() { check_reach(out_of_reach_); }

    const Index dim, block = kernels<T>().block_size;

  private:
    std::vector<Term<T>> views(const std::vector<OwnedTerm<T>>& terms);

    T out_of_reach_ = 0;
    const std::vector<OwnedTerm<T>> owned_local_, owned_pooled_, owned_paired_;
    std::vector<OwnedTerm<T>> fields_; // the potential that each pooled term makes
    const std::vector<T> periods_;
    const std::vector<Term<T>> local_, pooled_, paired_;
    Sources<T> sources_{};
    Index scratch_size_;
    double work_;
};

} // namespace rhoflow
