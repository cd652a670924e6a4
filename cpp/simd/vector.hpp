// The vector types of the instruction set being compiled, and small operations on them.
//
// In this folder V is the vector type, L is its number of lanes, and B = 2 L is the size of a
// block.
#pragma once

#include <limits>
#include <type_traits>

// GCC 12 warns, wrongly, about the undefined vectors in its own AVX-512 headers.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

#include "parallel/machine.hpp"
#include "simd/kernels.hpp"

#ifdef __SANITIZE_ADDRESS__ // with everything inlined, its checks take very long to compile
#define RHOFLOW_INLINE_LAMBDA
#else
#define RHOFLOW_INLINE_LAMBDA __attribute__((always_inline))
#endif
#define RHOFLOW_INLINE inline RHOFLOW_INLINE_LAMBDA
#define RHOFLOW_UNROLL _Pragma("GCC unroll 16")

namespace rhoflow::RHOFLOW_ISA {

template <class T> using Vector = xsimd::batch<T>;
template <class T> inline constexpr Index lanes = Vector<T>::size;

// The size of the widest vector, to which arrays on the stack are aligned.
inline constexpr std::size_t vector_alignment = 64;

// A block of particles is two vectors wide, its lower and its upper half.
inline constexpr int halves = 2;
template <class T> inline constexpr Index block_size = halves * lanes<T>;

// One thing for each half of a block.
template <class Half> struct Both {
    Half half[halves];
    RHOFLOW_INLINE Half& operator[](int which) { return half[which]; }
    RHOFLOW_INLINE const Half& operator[](int which) const { return half[which]; }
};

// How many rows of a matrix product are held in registers at once. Each takes two, and the
// instruction set has 32 registers or 16.
inline constexpr int pass_rows = (XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64) ? 8 : 6;

// The same for loops that need about twice as many registers for each row.
inline constexpr int wide_pass_rows = pass_rows == 8 ? 4 : 2;

template <class T> inline constexpr bool is_single = std::is_same_v<T, float>;

// `load` and `store` need addresses that are aligned to the vector.
template <class T> RHOFLOW_INLINE Vector<T> load(const T* from) {
    return Vector<T>::load_aligned(from);
}
template <class T> RHOFLOW_INLINE void store(T* to, Vector<T> value) { value.store_aligned(to); }

// Stores past the caches, which spares reading the cache line first. `end_streaming` must follow
// the last such store.
template <class T> RHOFLOW_INLINE void stream(T* to, Vector<T> value) {
    const auto bits = xsimd::bitwise_cast<float>(value);
#if XSIMD_WITH_AVX512F
    _mm512_stream_ps(reinterpret_cast<float*>(to), bits);
#elif XSIMD_WITH_AVX
    _mm256_stream_ps(reinterpret_cast<float*>(to), bits);
#else
    store(to, xsimd::bitwise_cast<T>(bits));
#endif
}
RHOFLOW_INLINE void end_streaming() {
#if XSIMD_WITH_AVX
    _mm_sfence();
#endif
}

// Loads a block row.
template <class T> RHOFLOW_INLINE Both<Vector<T>> load_row(const T* from) {
    return {load(from), load(from + lanes<T>)};
}

template <class T> RHOFLOW_INLINE Vector<T> zero() { return Vector<T>(T(0)); }

// Returns the vector (0, 1, 2, ...).
template <class T> RHOFLOW_INLINE Vector<T> lane_numbers() {
    alignas(vector_alignment) T numbers[lanes<T>];
    for (Index lane = 0; lane < lanes<T>; ++lane) numbers[lane] = T(lane);
    return load(numbers);
}

template <Index Offset> struct EveryOther {
    static constexpr std::size_t get(std::size_t lane, std::size_t) { return 2 * lane + Offset; }
};

// Returns every other lane of `low` and then of `high`, from lane `Offset` on.
template <Index Offset, class T>
RHOFLOW_INLINE Vector<T> every_other(Vector<T> low, Vector<T> high) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    return shuffle(low, high, xsimd::make_batch_constant<Lane, EveryOther<Offset>>());
}

template <Index Offset> struct Consecutive {
    static constexpr std::size_t get(std::size_t lane, std::size_t) { return lane + Offset; }
};

// Returns the lanes of `low` from `Offset` on, followed by the first lanes of `high`.
template <Index Offset, class T> RHOFLOW_INLINE Vector<T> straddle(Vector<T> low, Vector<T> high) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    return shuffle(low, high, xsimd::make_batch_constant<Lane, Consecutive<Offset>>());
}

struct LastLane {
    static constexpr std::size_t get(std::size_t, std::size_t size) { return size - 1; }
};

// Returns a vector that has the last lane of x in every lane.
template <class T> RHOFLOW_INLINE Vector<T> last_lane(Vector<T> x) {
    return swizzle(x, xsimd::make_batch_constant<xsimd::as_unsigned_integer_t<T>, LastLane>());
}

// Lane i of the result is the sum of the lanes of rows[i]. (xsimd 14's haddp does this, but with
// AVX-512 it returns floats out of order.)
template <class T, Index Rows = lanes<T>> RHOFLOW_INLINE Vector<T> sum_each(const Vector<T>* rows) {
    if constexpr (Rows == 1) {
        return rows[0];
    } else {
        const Vector<T> low = sum_each<T, Rows / 2>(rows),
                        high = sum_each<T, Rows / 2>(rows + Rows / 2);
        return every_other<0>(low, high) + every_other<1>(low, high);
    }
}

// This stands in for std::min, of which the linker might keep another instruction set's copy.
RHOFLOW_INLINE Index min_index(Index a, Index b) { return a < b ? a : b; }

// Ends a choice among a few of an enum's members, when a caller has passed one of the others.
[[noreturn]] RHOFLOW_INLINE void unsupported_case() { __builtin_trap(); }

// Returns where a block's parameters begin, which is at its columns of a.
template <class T> RHOFLOW_INLINE const T* block_of(const Model<T>& model, Index block) {
    return model.theta + block * model.parameters * block_size<T>;
}

// Returns where a block's columns of w and b begin.
template <class T> RHOFLOW_INLINE const T* inner_weights(const Model<T>& model, Index block) {
    return block_of(model, block) + model.outputs * block_size<T>;
}

} // namespace rhoflow::RHOFLOW_ISA
