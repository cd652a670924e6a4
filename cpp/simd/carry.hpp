// Compensated updates of float32 weights.
//
// An update below half a unit in the last place would vanish, and a run of small steps would stall.
// So each weight has a *carry*, which holds what rounding took from its updates and is added to the
// next one.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Kahan's summation: theta + carry gains `change`, and theta stays the float nearest to that sum.
template <class T> RHOFLOW_INLINE void add_with_carry(T* theta, T* carry, Vector<T> change) {
    const Vector<T> before = load(theta), owed = change + load(carry), after = before + owed;
    store(theta, after);
    store(carry, owed - (after - before));
}

// Adds factor * direction to the vector of weights at the offset `at`, with a carry in float32.
template <class T>
RHOFLOW_INLINE void add_product(Weights<T> weights, Index at, Vector<T> factor,
                                Vector<T> direction) {
    if constexpr (carries_rounding<T>) {
        add_with_carry(weights.theta + at, weights.carry + at, factor * direction);
    } else {
        store(weights.theta + at, fma(factor, direction, load(weights.theta + at)));
    }
}

// Returns the part of a network's weights that belongs to one block.
template <class T>
RHOFLOW_INLINE Weights<T> block_weights(const Model<T>& model, Weights<T> all, Index block) {
    const Index first = block * model.parameters * block_size<T>;
    return {all.theta + first, carries_rounding<T> && all.carry ? all.carry + first : nullptr};
}

} // namespace rhoflow::RHOFLOW_ISA
