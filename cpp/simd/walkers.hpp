// What the schemes for Langevin particles share: the loop over particles, and the walls.
#pragma once

#include "simd/langevin_kernels.hpp"
#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Calls body(offset in an array of one number for each particle, offset of axis 0 in the others).
template <class T, class Body>
RHOFLOW_INLINE void for_each_walker(Index blocks, Index dim, Body body) {
    constexpr Index B = block_size<T>;
    for (Index b = 0; b < blocks; ++b)
        body(b * B, b * dim * B), body(b * B + lanes<T>, b * dim * B + lanes<T>);
}

// Brings x back between the walls. Returns where that mirrored it.
template <class T> RHOFLOW_INLINE xsimd::batch_bool<T> fold(const Walls<T>& walls, Vector<T>& x) {
    using V = Vector<T>;
    const auto below = x < walls.low, outside = below | (x > walls.high);
    if (none(outside)) return outside;
    const T length = walls.high - walls.low;
    if (length > std::numeric_limits<T>::max()) {
        x = select(outside, T(2) * select(below, V(walls.low), V(walls.high)) - x, x);
        return outside;
    }
    const V turns = floor((x - walls.low) / length),
            within = clip(fnma(turns, V(length), x), V(walls.low), V(walls.high));
    const auto mirrored =
        outside & (turns != T(2) * floor(T(0.5) * turns)) & xsimd::batch_bool<T>(!walls.periodic);
    const V inside = select(
        mirrored, clip(walls.high - (within - walls.low), V(walls.low), V(walls.high)), within);
    x = select(outside & isfinite(x), inside, x);
    return mirrored;
}

// x folded back between the walls, and stopped at those that absorb.
template <class T> RHOFLOW_INLINE Vector<T> confined(const Walls<T>& walls, Vector<T> x) {
    fold(walls, x);
    return select(isnan(x), x, clip(x, Vector<T>(walls.exit_low), Vector<T>(walls.exit_high)));
}

} // namespace rhoflow::RHOFLOW_ISA
