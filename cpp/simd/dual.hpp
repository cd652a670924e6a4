// Patches of an infinitely wide network's kernels.
//
// A patch begins as the samples' dot products. Those give the correlations of the pre-activations,
// and those give the Gaussian expectations, in closed form or as a series.
#pragma once

#include "simd/dual_forms.hpp"
#include "simd/patch.hpp"
#include "simd/quadrature.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Beyond this |c|, taking 1 - |c| from c would give the angle an error of over five times that of
// c.
inline constexpr double aligned_cosine = 0.98;

// Returns 1 - |c| for one row and a vector of columns, to full precision. It is half the squared
// distance between their unit vectors, once the column's has been multiplied by the sign of c.
template <class T>
__attribute__((noinline)) Vector<T> exact_gap(const DualInputs<T>& rows, Index row,
                                              const DualInputs<T>& columns, Index column,
                                              Vector<T> sign) {
    constexpr Index B = block_size<T>;
    const T *x = rows.x + row / B * rows.dim * B + row % B,
            *z = columns.x + column / B * rows.dim * B + column % B;
    const Vector<T> gain(rows.gain[row]), other_gain = load(columns.gain + column) ^ sign;
    const Vector<T> last = rows.offset[row] - (load(columns.offset + column) ^ sign);
    Vector<T> sum = last * last;
    for (Index at = 0; at < rows.dim * B; at += B) {
        const Vector<T> difference = x[at] * gain - load(z + at) * other_gain;
        sum = fma(difference, difference, sum);
    }
    return T(0.5) * sum;
}

// Two rows and one block of columns are worked on together, to hide latencies.
inline constexpr int pairs_at_once = 2 * halves;

// The means for any activation, by Mehler's series, the sum over k of h_k h'_k c^k. Pairs for which
// the series' missing tail could matter are worked out by quadrature instead.
struct SeriesMeans {
    static constexpr double negligible_exponent = 34.5; // exp(-34.5) is 1e-15
    static constexpr double tolerance = 1e-13;          // on the tail, relative to the mean squares

    const Quadrature& rule;
    const DualInputs<double>&rows, &columns;

    RHOFLOW_INLINE void operator()(Index row, Index column, const NormalPair<double>* pairs,
                                   Means<double>* means) const {
        constexpr Index B = block_size<double>, L = lanes<double>;
        const Index terms = rule.degree + 1;
        const double *own = rows.hermite + row / B * 2 * terms * B + row % B,
                     *other = columns.hermite + column * 2 * terms;
        Doubles least(1.0);
        for (int i = 0; i < pairs_at_once; ++i)
            least = min(least, pairs[i].gap), means[i] = {zero<double>(), zero<double>()};
        // Terms are left out once |c|^k is negligible, by the bound -log|c| >= 2 gap / (2 - gap).
        const double gap = reduce_min(least), wanted = negligible_exponent * (2 - gap) / (2 * gap);
        const Index used = wanted < double(terms) ? Index(wanted) + 1 : terms;
        for (Index at = 2 * (used - 1) * B; at >= 0; at -= 2 * B) {
            RHOFLOW_UNROLL
            for (int i = 0; i < pairs_at_once; ++i) {
                const double *h = own + at + i / halves, *g = other + at + i % halves * L;
                means[i] = {fma(means[i].values, pairs[i].c, h[0] * load(g)),
                            fma(means[i].slopes, pairs[i].c, h[B] * load(g + B))};
            }
        }
        if (used < terms) return;
        // By Cauchy and Schwarz, the error is at most the product of both tails and |c|^terms.
        for (int i = 0; i < pairs_at_once; ++i) {
            const Doubles error =
                rows.tail[row + i / halves] * load(columns.tail + column + i % halves * L) *
                exp_minus(double(terms) * 2.0 * pairs[i].gap / (2.0 - pairs[i].gap));
            if (any(error > tolerance))
                means[i] = by_quadrature(pairs[i], error > tolerance, means[i]);
        }
    }

    // Returns `means`, with the wanted lanes replaced by the results of quadrature.
    __attribute__((noinline)) Means<double> by_quadrature(NormalPair<double> p,
                                                          xsimd::batch_bool<double> wanted,
                                                          Means<double> means) const {
        alignas(vector_alignment) double values[lanes<double>], slopes[lanes<double>];
        store(values, means.values), store(slopes, means.slopes);
        const Doubles sine = sqrt(p.sine_squared());
        for (Index lane = 0; lane < lanes<double>; ++lane) {
            if (!wanted.get(lane)) continue;
            const PairMeans found =
                pair_means(rule, p.s.get(lane), p.t.get(lane), p.c.get(lane), sine.get(lane));
            values[lane] = found.values, slopes[lane] = found.slopes;
        }
        return {load(values), load(slopes)};
    }
};

// Turns a square of dot products, one block on a side, into the kernel's entries.
template <class T, class Form>
void finish_square(const DualKernel& kernel, const Form form, const DualInputs<T>& rows,
                   Index first_row, const DualInputs<T>& columns, Index column, T* square) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const V value(T(kernel.value)), dot(T(kernel.dot)), constant(T(kernel.constant));
    for (Index row = first_row; row < first_row + B; row += 2, square += 2 * B) {
        NormalPair<T> pairs[pairs_at_once];
        V least(T(1));
        RHOFLOW_UNROLL
        for (int i = 0; i < pairs_at_once; ++i) {
            const Index own = row + i / halves, other = column + i % halves * L;
            const V c = fma(load(square + i * L) * rows.gain[own], load(columns.gain + other),
                            rows.offset[own] * load(columns.offset + other));
            pairs[i] = {V(rows.std_dev[own]), load(columns.std_dev + other), c, T(1) - abs(c)};
            least = min(least, pairs[i].gap);
        }
        if (__builtin_expect(any(least < T(1 - aligned_cosine)), 0)) {
            RHOFLOW_UNROLL
            for (int i = 0; i < pairs_at_once; ++i) {
                NormalPair<T>& p = pairs[i];
                const auto aligned = p.gap < T(1 - aligned_cosine);
                if (none(aligned)) continue;
                const V sign = bitofsign(p.c);
                const V gap =
                    exact_gap(rows, row + i / halves, columns, column + i % halves * L, sign);
                p.gap = select(aligned, gap, p.gap),
                p.c = select(aligned, (T(1) - gap) ^ sign, p.c);
            }
        }
        Means<T> means[pairs_at_once];
        if constexpr (std::is_same_v<Form, SeriesMeans>) {
            form(row, column, pairs, means);
        } else {
            RHOFLOW_UNROLL
            for (int i = 0; i < pairs_at_once; ++i) means[i] = form(pairs[i]);
        }
        RHOFLOW_UNROLL
        for (int i = 0; i < pairs_at_once; ++i)
            store(square + i * L, fma(fma(load(square + i * L), dot, constant), means[i].slopes,
                                      value * means[i].values));
    }
}

template <class T>
void dual_patch(const DualKernel& kernel, const DualInputs<T>& rows, Range row_blocks,
                const DualInputs<T>& columns, Range column_blocks, T* patch) {
    constexpr Index B = block_size<T>;
    const Index dim = rows.dim;
    panel_product(rows.x + row_blocks.begin * dim * B, row_blocks.end - row_blocks.begin,
                  columns.x + column_blocks.begin * dim * B,
                  column_blocks.end - column_blocks.begin, dim, dim, patch);
    const auto fill = [&](const auto form) {
        for (Index column = column_blocks.begin; column < column_blocks.end; ++column)
            for (Index row = row_blocks.begin; row < row_blocks.end; ++row, patch += B * B)
                finish_square(kernel, form, rows, row * B, columns, column * B, patch);
    };
    switch (kernel.form) {
    case Dual::arc_cosine: return fill(LeakyArcCosine<T>{T(kernel.leak)});
    case Dual::erf: return fill(ErfMeans<T>{});
    case Dual::gelu: return fill(GeluMeans<T>{});
    case Dual::sin: return fill(SinMeans<T>{});
    case Dual::radial: return fill(RadialMeans<T>(kernel));
    case Dual::series: // in double only
        if constexpr (!is_single<T>) fill(SeriesMeans{kernel.quadrature, rows, columns});
    }
}

} // namespace rhoflow::RHOFLOW_ISA
