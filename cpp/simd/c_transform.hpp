// Optimal transport's soft c-transform along one axis, which is the logarithm of a Gaussian blur of
// exp(in). grid_kernels.hpp gives the formula.
#pragma once

#include "simd/grid_kernels.hpp"
#include "simd/maths.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns exp(x) for x in [-700, 700], with a relative error of 1e-11 and no division.
RHOFLOW_INLINE Vector<double> quick_exp(Vector<double> x) {
    using V = Vector<double>;
    const V shifter(0x1.8p52 + 1023), shifted = fma(x, V(1.4426950408889634), shifter);
    const V r = fnma(shifted - shifter, V(0.6931471805599453), x);
    return xsimd::bitwise_cast<double>(xsimd::bitwise_cast<std::uint64_t>(shifted) << 52) *
           polynomial<double>(r, {1, 1, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0,
                                  1 / 5040.0, 1 / 40320.0, 1 / 362880.0});
}

inline void exponentials(const double* in, Index count, double* out) {
    for (Index at = 0; at < count; at += lanes<double>) store(out + at, exp(load(in + at)));
}

// Works out the transform at these targets, from sources that include all those that matter to
// them. The sources that matter to a target move the same way as the target does. So the middle
// target narrows the search for those on either side, and the work is nearly linear in the length.
inline void c_transform_between(const double* in, Range sources, Range targets, double curvature,
                                double* out) {
    using V = Vector<double>;
    constexpr Index L = lanes<double>;
    constexpr double negligible = 24; // a term whose exponent is this far below the largest
    if (targets.begin == targets.end) return;
    const Index middle = (targets.begin + targets.end) / 2;
    const auto term = [=](Index j) RHOFLOW_INLINE_LAMBDA {
        return load(in + j * L) - curvature * double((j - middle) * (j - middle));
    };
    // The largest exponent is found in two chains, to hide the latency of `max`.
    V top = term(sources.begin), other = top, sum = zero<double>();
    for (Index j = sources.begin + 1; j < sources.end; j += 2)
        top = max(top, term(j)), other = max(other, term(min_index(j + 1, sources.end - 1)));
    top = max(top, other);

    Range significant = sources;
    while (all(term(significant.begin) < top - negligible)) ++significant.begin;
    while (all(term(significant.end - 1) < top - negligible)) --significant.end;
    for (Index j = significant.begin; j < significant.end; ++j)
        sum += quick_exp(max(term(j) - top, V(-700.0)));
    store(out + middle * L, top + log(sum));

    c_transform_between(in, {sources.begin, significant.end}, {targets.begin, middle}, curvature,
                        out);
    c_transform_between(in, {significant.begin, sources.end}, {middle + 1, targets.end}, curvature,
                        out);
}

inline void soft_c_transform(const double* in, Range sources, Index count, double variance,
                             double* out) {
    c_transform_between(in, sources, {0, count}, 0.5 / variance, out);
}

} // namespace rhoflow::RHOFLOW_ISA
