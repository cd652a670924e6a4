// What the schemes for Langevin particles share: the loop over particles, random numbers and walls.
#pragma once

#include "simd/langevin_kernels.hpp"
#include "simd/random.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Calls body(own, first) for each vector of particles. `own` is its offset in an array that has one
// number for each particle, and `first` is that of its axis 0 in an array that has `dim` numbers.
template <class T, class Body>
RHOFLOW_INLINE void for_each_walker(Index blocks, Index dim, Body body) {
    constexpr Index B = block_size<T>;
    for (Index b = 0; b < blocks; ++b)
        body(b * B, b * dim * B), body(b * B + lanes<T>, b * dim * B + lanes<T>);
}

// Writes four standard normals for each particle of a block, as normals[4][lane].
template <class T>
RHOFLOW_INLINE void draw_normals(const WalkSettings<T>& walk, const Walkers<T>& w, Index block,
                                 Stream stream, std::uint64_t number, Word quartet, T* normals) {
    normal_quartets(walk.seed, stream, number, quartet, Word(w.first + block * block_size<T>),
                    Word(w.last), normals);
}

// Writes a standard exponential, which is -log of a uniform number, for each particle of a block.
// It is drawn as half the sum of the squares of two normals.
template <class T>
void draw_exponentials(const WalkSettings<T>& walk, const Walkers<T>& w, Index block,
                       const WalkStep& step, T* out) {
    constexpr Index B = block_size<T>;
    alignas(vector_alignment) T normals[4 * B];
    draw_normals(walk, w, block, Stream::choices, step.number, 0, normals);
    for (Index at = 0; at < B; at += lanes<T>)
        store(out + at, T(0.5) * (load(normals + at) * load(normals + at) +
                                  load(normals + B + at) * load(normals + B + at)));
}

// Brings x back between the walls, by reflecting it or on a periodic axis by wrapping it round.
// Returns the lanes whose direction is reversed, which had an odd number of reflections.
template <class T> RHOFLOW_INLINE xsimd::batch_bool<T> fold(const Walls<T>& walls, Vector<T>& x) {
    using V = Vector<T>;
    const auto below = x < walls.low, outside = below | (x > walls.high);
    if (none(outside)) return outside;
    const T length = walls.high - walls.low;
    if (length > std::numeric_limits<T>::max()) { // there is only one wall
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

// Returns x folded back between the walls, and stopped at any wall that absorbs.
template <class T> RHOFLOW_INLINE Vector<T> confined(const Walls<T>& walls, Vector<T> x) {
    fold(walls, x);
    return select(isnan(x), x, clip(x, Vector<T>(walls.exit_low), Vector<T>(walls.exit_high)));
}

} // namespace rhoflow::RHOFLOW_ISA
