// Elementary functions of vectors. They are cheaper than xsimd's, because networks need less range.
//
// Errors are given in eps, the precision's machine epsilon.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The parts of exp(2x) = 2 half_power (even + odd) / (even - odd). Keeping them apart lets tanh and
// the logistic function be worked out with one division.
template <class T> struct ExpRatio {
    Vector<T> half_power, even, odd;
};

// exp(-x) is a normal number for x below this.
template <class T> inline constexpr T exp_range = is_single<T> ? T(86) : T(707);

// How a multiple of log(2)/2 is taken from x. In one part, the error grows as |x| eps. In two parts
// it does not, for one more operation.
enum class Reduction { one_part, two_parts };

// With x = k log(2)/2 + r, half_power is 2^(k-1), and odd/even is Lambert's continued fraction for
// tanh(r). The fraction is cut where its relative error on |r| <= log(2)/4 is 2e-8 (float) or 5e-19
// (double). It needs |2x| < exp_range.
template <Reduction reduction, class T> RHOFLOW_INLINE ExpRatio<T> exp_ratio(Vector<T> x) {
    using V = Vector<T>;
    using Bits = xsimd::as_unsigned_integer_t<T>;
    constexpr int mantissa = std::numeric_limits<T>::digits - 1;
    constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
    // Adding this rounds to an integer, and leaves the exponent field of 2^(k-1) in the low bits.
    constexpr T shifter = T(1.5) * T(Bits(1) << mantissa) + T(bias - 1);

    const V shifted = fma(x, V(T(2.8853900817779268147)), V(shifter)); // 2 / log(2)
    const V k = shifted - V(shifter);
    V r;
    if constexpr (reduction == Reduction::two_parts) { // k times the first part is exact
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

// Returns tanh(x), with a relative error under 4 eps everywhere.
template <class T> RHOFLOW_INLINE Vector<T> hyperbolic_tangent(Vector<T> x) {
    const auto [half_power, even, odd] =
        exp_ratio<Reduction::one_part>(min(abs(x), Vector<T>(T(20))));
    const Vector<T> excess = half_power - Vector<T>(T(0.5)), sum = even + odd;
    return (fma(excess, sum, odd) / fma(excess, sum, even)) | bitofsign(x);
}

// Returns tanh(x) and its slope (1 - tanh) (1 + tanh). The first factor comes from the fraction
// itself, so the slope keeps its relative accuracy, of about |x| eps, until it underflows.
template <class T> RHOFLOW_INLINE Both<Vector<T>> tanh_with_slope(Vector<T> x) {
    const auto [half_power, even, odd] =
        exp_ratio<Reduction::one_part>(min(abs(x), Vector<T>(exp_range<T> / 2 - 8)));
    const Vector<T> excess = half_power - Vector<T>(T(0.5)), sum = even + odd;
    const Vector<T> inverse = T(1) / fma(excess, sum, even), size = fma(excess, sum, odd) * inverse;
    return {size | bitofsign(x), (even - odd) * inverse * (T(1) + size)};
}

// Evaluates a polynomial whose coefficients are given from the constant term up.
template <class T, Index Count>
RHOFLOW_INLINE Vector<T> polynomial(Vector<T> x, const T (&coefficients)[Count]) {
    Vector<T> sum(coefficients[Count - 1]);
    RHOFLOW_UNROLL
    for (Index k = Count - 2; k >= 0; --k) sum = fma(sum, x, Vector<T>(coefficients[k]));
    return sum;
}

// Returns erf(z / sqrt(2)) as z P(z^2) / Q(z^2). That is a near-minimax fit, with a relative error
// of 1.7e-8 (float) or 3.3e-17 (double) up to where erf rounds to 1. With rounding, the relative
// error is under 4 eps.
template <class T> RHOFLOW_INLINE Vector<T> normal_erf(Vector<T> z) {
    const Vector<T> q = z * z, one(T(1));
    Vector<T> top, bottom;
    if constexpr (is_single<T>) {
        top = polynomial<T>(q, {0.79788454784f, 0.066912700976f, 0.0093026353729f, 3.2909405532e-4f,
                                1.2602667111e-5f, 4.5865312173e-8f});
        bottom = polynomial<T>(q, {1.f, 0.25052903741f, 0.028414653151f, 0.0018604944204f,
                                   7.2158101434e-5f, 1.1990532977e-6f});
    } else {
        top =
            polynomial<T>(q, {0.7978845608028653, 0.07789394117066806, 0.011693212868074288,
                              0.0006096486605762637, 3.784577919076584e-05, 1.2602161311252607e-06,
                              4.314415797457382e-08, 9.378969223820316e-10, 1.8693459379802265e-11,
                              2.3784644665133717e-13, 2.3022761020442004e-15, 7.662583454862586e-18,
                              2.698029628252752e-21});
        bottom = polynomial<T>(
            q, {1.0, 0.26429224434708554, 0.033703976389386485, 0.00275029505081759,
                0.00016044795756883635, 7.073642289437353e-06, 2.424896516801544e-07,
                6.53314697469648e-09, 1.375293804746092e-10, 2.199259400639967e-12,
                2.4913073547545868e-14, 1.6171935491034207e-16, 2.151282796132117e-19});
    }
    const Vector<T> saturated(T(is_single<T> ? 5.5 : 8.4));
    return select(abs(z) > saturated, one, min(abs(z) * top / bottom, one)) | bitofsign(z);
}

// Returns acos(x) / sqrt(1 - x) on [0, 1], interpolated at Chebyshev points to an error under eps.
template <class T> RHOFLOW_INLINE Vector<T> arc_cosine_over_root(Vector<T> x) {
    if constexpr (is_single<T>) {
        return polynomial<T>(x,
                             {1.570796298f, -0.2145981556f, 0.0889688532f, -0.0501143031f,
                              0.03072212242f, -0.01684105242f, 0.006491521428f, -0.00121173777f});
    } else {
        return polynomial<T>(
            x, {1.5707963267948966,     -0.2146018366025477,    0.089048622547553,
                -0.0507928145148144,    0.03368128646786945,    -0.024374327392466175,
                0.018672314453702134,   -0.014886471653564095,  0.012218416347312506,
                -0.010233905960743812,  0.00864843277870555,    -0.007230894638030571,
                0.005793270866961212,   -0.004258652829282266,  0.002731768159313689,
                -0.0014490898471891194, 0.0005987252822321031,  -0.0001783526001681299,
                3.378311483256176e-05,  -3.0384014775077846e-06});
    }
}

template <class T> struct Fraction {
    Vector<T> top, bottom;
};
// Returns exp(-x) for x >= 0, as a fraction. The relative error is under 4 eps, and the result is 0
// where it would be subnormal.
template <class T> RHOFLOW_INLINE Fraction<T> exp_minus_fraction(Vector<T> x) {
    using V = Vector<T>;
    const auto [half_power, even, odd] =
        exp_ratio<Reduction::two_parts>(min(x, V(exp_range<T>)) * V(T(-0.5)));
    return {select(x >= V(exp_range<T>), zero<T>(), half_power * (even + odd)),
            (even - odd) * V(T(0.5))};
}

// Returns exp(-x) for x >= 0, to the same accuracy.
template <class T> RHOFLOW_INLINE Vector<T> exp_minus(Vector<T> x) {
    const auto [top, bottom] = exp_minus_fraction(x);
    return top / bottom;
}

// Returns the logistic function 1 / (1 + exp(-x)) at -|x|, where it keeps its relative accuracy.
template <class T> RHOFLOW_INLINE Vector<T> logistic_tail(Vector<T> x) {
    const auto [top, bottom] = exp_minus_fraction(abs(x));
    return top / (top + bottom);
}

template <class T> RHOFLOW_INLINE Vector<T> logistic(Vector<T> x) {
    const Vector<T> tail = logistic_tail(x);
    return select(x < zero<T>(), tail, T(1) - tail);
}

// log(1 + exp(x)) = max(x, 0) + 2 atanh(s), where s = e / (2 + e) <= 1/3 and e = exp(-|x|).
template <class T> RHOFLOW_INLINE Vector<T> log_one_plus_exp(Vector<T> x) {
    using V = Vector<T>;
    constexpr int terms = is_single<T> ? 7 : 16; // the next one is under eps/5
    const auto [top, bottom] = exp_minus_fraction(abs(x));
    const V s = top / fma(bottom, V(T(2)), top), q = s * s;
    V series(T(2) / T(2 * terms - 1));
    RHOFLOW_UNROLL
    for (int k = terms - 2; k >= 0; --k) series = fma(series, q, V(T(2) / T(2 * k + 1)));
    return fma(series, s, max(x, zero<T>()));
}

} // namespace rhoflow::RHOFLOW_ISA
