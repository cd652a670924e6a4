// Compensated updates of float32 weights.
//
// An update below half a unit in the last place would vanish, and a run of small steps would stall.
// So each weight has a carry, which holds what rounding took from its updates and joins the next.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Kahan's summation: theta + carry gains `change`, and theta stays the float nearest to that sum.
template <class T> RHOFLOW_INLINE void add_with_carry(T* theta, T* carry, Vector<T> change) {
    const Vector<T> before = load(theta), owed = change + load(carry), after = before + owed;
    store(theta, after);
    store(carry, owed - (after - before));
}

// A block's weights, for updates. Offsets count entries of [row][lane].
template <class T> struct Weights {
    T *theta, *carry;

    // theta += factor * direction
    RHOFLOW_INLINE void add_product(Index at, Vector<T> factor, Vector<T> direction) const {
        if constexpr (carries_rounding<T>) {
            add_with_carry(theta + at, carry + at, factor * direction);
        } else {
            store(theta + at, fma(factor, direction, load(theta + at)));
        }
    }
};

template <class T> RHOFLOW_INLINE Weights<T> weights_of(const Model<T>& model, Index block) {
    const Index first = block * model.rows * block_size<T>;
    return {model.theta + first, carries_rounding<T> ? model.carry + first : nullptr};
}

} // namespace rhoflow::RHOFLOW_ISA
