// Pair forces on Gaussian inputs for any activation, by Mehler's formula.
//
// Let units i and j have the orthonormal Hermite coefficients h^i and h^j, and directions e_i and
// e_j with the correlation c = e_i . e_j. Then E[sigma(z_i) sigma(z_j)] is the sum over k of h_k^i
// h_k^j c^k. The *targets* i feel the force, and lie along the lanes. The *sources* j exert it.
#pragma once

#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Sums the series for `Count` sources, from number `first` on. `pairs` holds their correlations
// with the block, which it replaces by the factors of e_j in the formula below. It adds to
// `moments`.
template <int Count, class T>
RHOFLOW_INLINE void sum_series(const Series<T>& series, Index first, const T* g, T* pairs,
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
            const V slope = load(g + k * B + half * L);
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

// A block of targets has `dim` block rows for e_i, and then degree + 1 for g_k = k h_k^i. `sums`
// has the same layout. To its two parts this adds, with each source's terms multiplied by its
// weight,
//
//     the sum over j of e_j (sum over k >= 1 of g_k h_k^j c^(k-1)), which is the gradient in e_i;
//     and for each k >= 1, the moment sum over j of h_k^j c^k.
template <class T>
void add_series(const Series<T>& series, Range sources, const T* targets, T* scratch, T* sums) {
    constexpr Index B = block_size<T>;
    const Index count = sources.end - sources.begin, dim = series.dim;
    const T *directions = series.directions + sources.begin * dim, *g = targets + dim * B;
    T* moments = sums + dim * B;

    multiply<Layout::by_rows>(count, directions, dim, dim, targets, T(0), scratch);
    Index j = 0;
    for (; j + wide_pass_rows <= count; j += wide_pass_rows)
        sum_series<wide_pass_rows>(series, sources.begin + j, g, scratch + j * B, moments);
    for (; j < count; ++j) sum_series<1>(series, sources.begin + j, g, scratch + j * B, moments);
    multiply<Layout::by_columns>(dim, directions, dim, count, scratch, T(1), sums);
}

} // namespace rhoflow::RHOFLOW_ISA
