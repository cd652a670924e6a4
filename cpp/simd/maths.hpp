// Vector maths that is cheaper here than in xsimd, because networks need less of its range.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// exp(2x) = 2 half_power (even + odd) / (even - odd).
template <class T> struct ExpRatio {
    Vector<T> half_power, even, odd;
};

// With x = k log(2)/2 + r, odd/even is Lambert's continued fraction for tanh(r), cut where its
// relative error on |r| <= log(2)/4 is 2e-8 (float) or 5e-19 (double). Needs |2x| < exp_range.
template <class T> inline constexpr T exp_range = is_single<T> ? T(86) : T(707);

template <bool ExactTail, class T> RHOFLOW_INLINE ExpRatio<T> exp_ratio(Vector<T> x) {
    using V = Vector<T>;
    using Bits = xsimd::as_unsigned_integer_t<T>;
    constexpr int mantissa = std::numeric_limits<T>::digits - 1;
    constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
    // Adding this rounds to an integer, and leaves the exponent field of 2^(k-1) in the low bits.
    constexpr T shifter = T(1.5) * T(Bits(1) << mantissa) + T(bias - 1);

    const V shifted = fma(x, V(T(2.8853900817779268147)), V(shifter));
    const V k = shifted - V(shifter);
    V r;
    if constexpr (ExactTail) { // log(2)/2 in two parts, so that k times the first is exact
        r = fnma(k, V(T(0.3465576171875)), x);
        r = fnma(k, V(T(1.5973092472654708616e-5)), r);
    } else {
        r = fnma(k, V(T(0.34657359027997265471)), x);
    }
    const V half_power = xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(shifted) << mantissa);
    const V q = r * r;
    if constexpr (is_single<T>) {
        return {half_power, fma(q, V(6.f), V(15.f)), r * (q + V(15.f))};
    } else {
        return {half_power, fma(fma(q + V(210.), q, V(4725.)), q, V(10395.)),
                r * fma(fma(q, V(21.), V(1260.)), q, V(10395.))};
    }
}

template <class T> RHOFLOW_INLINE Vector<T> clamp(Vector<T> x, T bound) {
    return min(max(x, Vector<T>(-bound)), Vector<T>(bound));
}

// Relative error under 4 eps everywhere, with one division.
template <class T> RHOFLOW_INLINE Vector<T> hyperbolic_tangent(Vector<T> x) {
    const auto [half_power, even, odd] = exp_ratio<false>(clamp(x, T(20)));
    const Vector<T> excess = half_power - Vector<T>(T(0.5)), sum = even + odd;
    return fma(excess, sum, odd) / fma(excess, sum, even);
}

// exp(-x) for x >= 0, as a fraction. Relative error under 4 eps; 0 where it would be subnormal.
template <class T> struct Fraction {
    Vector<T> top, bottom;
};
template <class T> RHOFLOW_INLINE Fraction<T> decay_fraction(Vector<T> x) {
    using V = Vector<T>;
    const auto [half_power, even, odd] = exp_ratio<true>(min(x, V(exp_range<T>)) * V(T(-0.5)));
    return {select(x >= V(exp_range<T>), zero<T>(), half_power * (even + odd)),
            (even - odd) * V(T(0.5))};
}

template <class T> RHOFLOW_INLINE Vector<T> decay(Vector<T> x) {
    const auto [top, bottom] = decay_fraction(x);
    return top / bottom;
}

template <class T> RHOFLOW_INLINE Vector<T> logistic(Vector<T> x) {
    const auto [top, bottom] = decay_fraction(abs(x));
    return select(x < zero<T>(), top, bottom) / (top + bottom);
}

// log(1 + exp(x)) = max(x, 0) + 2 atanh(s), where s = e / (2 + e) <= 1/3 and e = exp(-|x|).
template <class T> RHOFLOW_INLINE Vector<T> log_one_plus_exp(Vector<T> x) {
    using V = Vector<T>;
    constexpr int terms = is_single<T> ? 7 : 16; // the next one is under eps/5
    const auto [top, bottom] = decay_fraction(abs(x));
    const V s = top / fma(bottom, V(T(2)), top), q = s * s;
    V series(T(2) / T(2 * terms - 1));
    RHOFLOW_UNROLL
    for (int k = terms - 2; k >= 0; --k) series = fma(series, q, V(T(2) / T(2 * k + 1)));
    return fma(series, s, max(x, zero<T>()));
}

} // namespace rhoflow::RHOFLOW_ISA
