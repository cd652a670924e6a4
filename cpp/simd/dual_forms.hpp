// Closed forms for E[sigma(u) sigma(v)] and E[sigma'(u) sigma'(v)], for centred normals u and v.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/pair_functions.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The spreads of u and v, their correlation c, and gap = 1 - |c| to its full precision.
template <class T> struct Pair {
    Vector<T> s, t, c, gap;

    RHOFLOW_INLINE Vector<T> sine_squared() const { return gap * (T(2) - gap); }
    // E (u - v)^2 or E (u + v)^2, whichever is less.
    RHOFLOW_INLINE Vector<T> nearer() const { return fma(s - t, s - t, T(2) * s * t * gap); }
    // (1 + s^2)(1 + t^2) - cov^2, without the cancellation.
    RHOFLOW_INLINE Vector<T> determinant() const {
        return fma(s * t * (s * t), sine_squared(), T(1) + (s * s + t * t));
    }
};

template <class T> struct Means {
    Vector<T> values, slopes;
};

// sigma(z) = leak z + (1 - leak) relu(z). Where the spread is 0, the slope is the leak.
template <class T> struct LeakyArcCosine {
    T leak;
    RHOFLOW_INLINE Means<T> operator()(const Pair<T>& p) const {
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

template <class T> struct ErfMeans {
    RHOFLOW_INLINE Means<T> operator()(const Pair<T>& p) const {
        const Vector<T> inverse = T(1) / sqrt(p.determinant()), scale(T(0.63661977236758134308));
        return {scale * atan(p.s * p.t * p.c * inverse), scale * inverse};
    }
};

// With C the covariance, P = (1 + s^2)(1 + t^2) and D = P - C^2, the values give
// C/4 + (C atan(C / sqrt D) + (C^2 + s^2 t^2 D) / (P sqrt D)) / 2 pi; the slopes, its derivative in
// C.
template <class T> struct GeluMeans {
    RHOFLOW_INLINE Means<T> operator()(const Pair<T>& p) const {
        const Vector<T> turn(T(0.15915494309189533577)), root = sqrt(p.determinant());
        const Vector<T> both = p.s * p.t, cov = both * p.c, ratio = cov / root;
        const Vector<T> inverse = T(1) / ((T(1) + p.s * p.s) * (T(1) + p.t * p.t));
        const Vector<T> angle = fma(atan(ratio), turn, Vector<T>(T(0.25)));
        const Vector<T> rest = T(3) + (p.s * p.s + p.t * p.t) + ratio * ratio;
        return {fma(cov, angle, turn * (inverse * cov * ratio + inverse * both * both * root)),
                fma(turn * ratio, inverse * rest, angle)};
    }
};

// exp(-(s^2 + t^2) / 2) times sinh and cosh of the covariance.
template <class T> struct SinMeans {
    RHOFLOW_INLINE Means<T> operator()(const Pair<T>& p) const {
        const Vector<T> tangent = hyperbolic_tangent(p.s * p.t * p.c);
        const Vector<T> cosh = decay(T(0.5) * p.nearer()) / (T(1) + abs(tangent));
        return {cosh * tangent, cosh};
    }
};

// The unit exp(-p |x - w|^2 / 2) with w ~ N(0, variance I). Here s and t are |x| and |z|, and
// `slopes` is all of E[grad . grad']. The two units tilt w's law to N(k (x + z), k / p).
template <class T> struct RadialMeans {
    T precision, dim, exponent, k, rest; // rest = 1 - 2k

    explicit RadialMeans(const DualKernel& kernel)
        : precision(T(kernel.precision)), dim(T(kernel.dim)) {
        const double ratio = kernel.variance * kernel.precision;
        k = T(ratio / (1 + 2 * ratio)), exponent = T(kernel.dim / 2 * __builtin_log1p(2 * ratio));
        rest = T(1 / (1 + 2 * ratio));
    }
    RHOFLOW_INLINE Means<T> operator()(const Pair<T>& p) const {
        const Vector<T> near = p.nearer(), far = fma(T(4) * p.s * p.t, abs(p.c), near);
        const Vector<T> apart = T(0.25) * precision * select(p.c < zero<T>(), far, near),
                        centre = T(0.25) * precision * rest * select(p.c < zero<T>(), near, far);
        const Vector<T> values = decay(apart + centre + exponent);
        return {values, values * precision * (centre * rest - apart + dim * k)};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
