// Closed forms for E[sigma(u) sigma(v)] and E[sigma'(u) sigma'(v)], for centred normals u and v.
//
// Each form is a struct that maps a `NormalPair` to its `Means`.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/pair_functions.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The law of u and v: their standard deviations s and t, their correlation c, and gap = 1 - |c| to
// its full precision.
template <class T> struct NormalPair {
    Vector<T> s, t, c, gap;

    // Returns 1 - c^2.
    RHOFLOW_INLINE Vector<T> sine_squared() const { return gap * (T(2) - gap); }
    // Returns E (u - v)^2 or E (u + v)^2, whichever is less.
    RHOFLOW_INLINE Vector<T> least_mean_square() const {
        return fma(s - t, s - t, T(2) * s * t * gap);
    }
    // Returns (1 + s^2)(1 + t^2) - cov^2, in a form that does not cancel.
    RHOFLOW_INLINE Vector<T> determinant() const {
        return fma(s * t * (s * t), sine_squared(), T(1) + (s * s + t * t));
    }
};

// E[sigma(u) sigma(v)] and E[sigma'(u) sigma'(v)].
template <class T> struct Means {
    Vector<T> values, slopes;
};

// For sigma(z) = leak z + (1 - leak) relu(z). Where a standard deviation is 0, the slope is the
// leak.
template <class T> struct LeakyArcCosine {
    T leak;
    RHOFLOW_INLINE Means<T> operator()(const NormalPair<T>& p) const {
        const Jet<T> relu = ArcCosine<T>::at(p.c, abs(p.c), p.gap);
        const Vector<T> both = p.s * p.t,
                        step = select(min(p.s, p.t) > zero<T>(), relu.slope, zero<T>());
        if (leak == 0) return {both * relu.value, step};
        const Vector<T> bend(1 - leak), half(leak * (1 - leak) / 2);
        const Vector<T> crossed =
            select(p.s > zero<T>(), half, zero<T>()) + select(p.t > zero<T>(), half, zero<T>());
        return {both * fma(bend * bend, relu.value, leak * p.c),
                fma(bend * bend, step, crossed + leak * leak)};
    }
};

// For sigma(z) = erf(z / sqrt 2). With C the covariance and D the determinant above, the means are
// (2 / pi) atan(C / sqrt D) and (2 / pi) / sqrt D.
template <class T> struct ErfMeans {
    RHOFLOW_INLINE Means<T> operator()(const NormalPair<T>& p) const {
        const Vector<T> inverse = T(1) / sqrt(p.determinant()), scale(T(0.63661977236758134308));
        return {scale * atan(p.s * p.t * p.c * inverse), scale * inverse};
    }
};

// With C the covariance, P = (1 + s^2)(1 + t^2) and D = P - C^2, the mean of the values is
//
//     C / 4 + (C atan(C / sqrt D) + (C^2 + s^2 t^2 D) / (P sqrt D)) / (2 pi),
//
// and that of the slopes is its derivative in C.
template <class T> struct GeluMeans {
    RHOFLOW_INLINE Means<T> operator()(const NormalPair<T>& p) const {
        const Vector<T> inverse_two_pi(T(0.15915494309189533577)), root = sqrt(p.determinant());
        const Vector<T> both = p.s * p.t, cov = both * p.c, ratio = cov / root;
        const Vector<T> inverse = T(1) / ((T(1) + p.s * p.s) * (T(1) + p.t * p.t));
        const Vector<T> angle = fma(atan(ratio), inverse_two_pi, Vector<T>(T(0.25)));
        const Vector<T> rest = T(3) + (p.s * p.s + p.t * p.t) + ratio * ratio;
        return {fma(cov, angle,
                    inverse_two_pi * (inverse * cov * ratio + inverse * both * both * root)),
                fma(inverse_two_pi * ratio, inverse * rest, angle)};
    }
};

// The means are exp(-(s^2 + t^2) / 2) times the sinh and the cosh of the covariance. They are
// written through its tanh, so that nothing overflows.
template <class T> struct SinMeans {
    RHOFLOW_INLINE Means<T> operator()(const NormalPair<T>& p) const {
        const Vector<T> tangent = hyperbolic_tangent(p.s * p.t * p.c);
        const Vector<T> cosh = exp_minus(T(0.5) * p.least_mean_square()) / (T(1) + abs(tangent));
        return {cosh * tangent, cosh};
    }
};

// For the unit exp(-p |x - w|^2 / 2), with w ~ N(0, variance I). Here s and t are |x| and |z|, and
// `slopes` is all of E[grad sigma(x) . grad sigma(z)]. The product of the two units tilts the law
// of w to N(k (x + z), k / p), where k = r / (1 + 2 r) and r = p variance.
template <class T> struct RadialMeans {
    T precision, dim, exponent, k, rest; // rest = 1 - 2k

    explicit RadialMeans(const DualKernel& kernel)
        : precision(T(kernel.precision)), dim(T(kernel.dim)) {
        const double ratio = kernel.variance * kernel.precision;
        k = T(ratio / (1 + 2 * ratio)), exponent = T(kernel.dim / 2 * __builtin_log1p(2 * ratio));
        rest = T(1 / (1 + 2 * ratio));
    }
    RHOFLOW_INLINE Means<T> operator()(const NormalPair<T>& p) const {
        const Vector<T> near = p.least_mean_square(), far = fma(T(4) * p.s * p.t, abs(p.c), near);
        // apart = p |x - z|^2 / 4, and centre = p rest |x + z|^2 / 4.
        const Vector<T> apart = T(0.25) * precision * select(p.c < zero<T>(), far, near),
                        centre = T(0.25) * precision * rest * select(p.c < zero<T>(), near, far);
        const Vector<T> values = exp_minus(apart + centre + exponent);
        return {values, values * precision * (centre * rest - apart + dim * k)};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
