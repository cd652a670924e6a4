// The built-in activations.
//
// An activation is a small struct, of which the kernels ask these things:
//
//     Jet<T> operator()(Vector<T> z) const
//         Returns sigma, sigma' and sigma'' at the pre-activations z. It is inlined, so the
//         compiler drops whichever of them a caller does not use. An activation may instead
//         take a block's two vectors at once, as `Both<Vector<T>>`, and return `Both<Jet<T>>`.
//
//     static Vector<T> slope_at(Vector<T> value), which is optional
//         Returns sigma'(z) from sigma(z). A tile then keeps only the values, and not the slopes.
//
//     static Vector<T> curvature_at(Vector<T> value), which is optional
//         Returns sigma''(z) from sigma(z). If there is a `slope_at` without it, sigma'' is 0.
//
// A new activation also needs a line in the list in activation_data.hpp.
#pragma once

#include "simd/maths.hpp"

namespace rhoflow::RHOFLOW_ISA {

// A function's value, and its first and second derivatives.
template <class T> struct Jet {
    Vector<T> value, slope, curvature;
};

template <class T> struct Relu {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) {
        return select(value > zero<T>(), Vector<T>(T(1)), zero<T>());
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        return {max(z, zero<T>()), slope_at(z), zero<T>()};
    }
};

template <class T> struct LeakyRelu {
    static constexpr T leak = T(0.01);
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) {
        return select(value > zero<T>(), Vector<T>(T(1)), Vector<T>(leak));
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        return {max(z, z * leak), slope_at(z), zero<T>()};
    }
};

template <class T> struct Linear {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T>) { return Vector<T>(T(1)); }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const { return {z, slope_at(z), zero<T>()}; }
};

template <class T> struct Tanh {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) {
        return fnma(value, value, Vector<T>(T(1)));
    }
    static RHOFLOW_INLINE Vector<T> curvature_at(Vector<T> value) {
        return T(-2) * value * slope_at(value);
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const auto value = hyperbolic_tangent(z);
        return {value, slope_at(value), curvature_at(value)};
    }
};

template <class T> struct Sigmoid {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) { return fnma(value, value, value); }
    static RHOFLOW_INLINE Vector<T> curvature_at(Vector<T> value) {
        return slope_at(value) * (T(1) - T(2) * value);
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const auto value = logistic(z), slope = slope_at(logistic_tail(z));
        return {value, slope, slope * (T(1) - T(2) * value)};
    }
};

// log(1 + exp(z)), whose slope is the sigmoid.
template <class T> struct Softplus {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const Jet<T> gate = Sigmoid<T>{}(z);
        return {log_one_plus_exp(z), gate.value, gate.slope};
    }
};

// erf(z / sqrt(2)), whose slope is sqrt(2 / pi) exp(-z^2 / 2).
template <class T> struct Erf {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const auto slope = T(0.79788456080286535588) * exp_minus(T(0.5) * z * z);
        return {normal_erf(z), slope, -z * slope};
    }
};

// Returns the jet of z g(z), from the jet of g.
template <class T> RHOFLOW_INLINE Jet<T> gated(Vector<T> z, Jet<T> gate) {
    return {z * gate.value, fma(z, gate.slope, gate.value),
            fma(z, gate.curvature, gate.slope + gate.slope)};
}

// z Phi(z), where Phi is the normal distribution function.
template <class T> struct Gelu {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const Vector<T> half(T(0.5));
        const Jet<T> erf = Erf<T>{}(z);
        return gated<T>(z, {fma(half, erf.value, half), half * erf.slope, half * erf.curvature});
    }
};

// z sigmoid(z)
template <class T> struct Silu {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const { return gated(z, Sigmoid<T>{}(z)); }
};

template <class T> struct Sin {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const auto [sine, cosine] = sincos(z);
        return {sine, cosine, -sine};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
