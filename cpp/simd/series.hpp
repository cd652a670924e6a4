// Pair forces for any activation, by Mehler's formula: with orthonormal Hermite coefficients h and
// correlation c, E[sigma(z_i) sigma(z_j)] is the sum over k of h_k^i h_k^j c^k.
#pragma once

#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

// For `Count` sources at once, whose correlations with the block are in `pairs`.
template <int Count, class T>
RHOFLOW_INLINE void sum_series(const Series<T>& series, Index first, const T* slopes, T* pairs,
                               T* moments) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const T* coefficients = series.coefficients + first * series.stride;
    V c[Count][halves], power[Count][halves], sum[Count][halves], largest = zero<T>();
    RHOFLOW_UNROLL
    for (int i = 0; i < Count * halves; ++i) {
        c[i / halves][i % halves] = load(pairs + i * L);
        power[i / halves][i % halves] = V(series.weights[first + i / halves]);
        sum[i / halves][i % halves] = zero<T>();
        largest = max(largest, abs(load(pairs + i * L)));
    }
    // Most pairs are far from aligned, and their powers soon fall below what matters.
    const T top = reduce_max(largest);
    T bound = 1;
    for (Index k = 1; k <= series.degree && bound > series.negligible; ++k, bound *= top) {
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const V slope = load(slopes + k * B + half * L);
            V moment = load(moments + k * B + half * L);
            RHOFLOW_UNROLL
            for (int j = 0; j < Count; ++j) {
                const V term = V(coefficients[j * series.stride + k]) * power[j][half];
                sum[j][half] = fma(slope, term, sum[j][half]);
                moment = fma(term, c[j][half], moment);
                power[j][half] *= c[j][half];
            }
            store(moments + k * B + half * L, moment);
        }
    }
    RHOFLOW_UNROLL
    for (int i = 0; i < Count * halves; ++i) store(pairs + i * L, sum[i / halves][i % halves]);
}

// A block has the rows e (dim) and g (degree + 1). To its sums, in the same layout, this adds
//
//     sum over j of e_j (sum over k >= 1 of g_k h_k^j c^(k-1)),  and for k >= 1 that of h_k^j c^k.
//
// Each source's terms are weighted. Scratch: a row for each source.
template <class T>
void add_series(const Series<T>& series, Range sources, const T* block, T* scratch, T* sums) {
    constexpr Index B = block_size<T>;
    constexpr int at_once = pass_rows == 8 ? 4 : 2;
    const Index count = sources.end - sources.begin, dim = series.dim;
    const T* directions = series.directions + sources.begin * dim;

    multiply<Layout::by_rows>(count, directions, dim, dim, block, T(0), scratch);
    Index j = 0;
    for (; j + at_once <= count; j += at_once)
        sum_series<at_once>(series, sources.begin + j, block + dim * B, scratch + j * B,
                            sums + dim * B);
    for (; j < count; ++j)
        sum_series<1>(series, sources.begin + j, block + dim * B, scratch + j * B, sums + dim * B);
    multiply<Layout::by_columns>(dim, directions, dim, count, scratch, T(1), sums);
}

} // namespace rhoflow::RHOFLOW_ISA
