// Functions of a pair of particles that the tile kernel runs as if they were activations.
#pragma once

#include "simd/activations.hpp"

namespace rhoflow::RHOFLOW_ISA {

// E[relu(z) relu(z')] for standard normals of correlation c. The slope loses half its digits at
// |c| = 1, but there it multiplies a tangent of the same small size.
template <class T> struct ArcCosine {
    // gap = 1 - |c|, which a caller may know better than c does.
    static RHOFLOW_INLINE Jet<T> at(Vector<T> c, Vector<T> size, Vector<T> gap) {
        const Vector<T> turn(T(0.15915494309189533577));
        const Vector<T> root = sqrt(gap), small = root * arc_cosine_over_root(size) * turn;
        const Vector<T> slope = select(c < zero<T>(), small, T(0.5) - small);
        return {fma(slope, c, root * sqrt(T(1) + size) * turn), slope, zero<T>()};
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> c) const {
        const Vector<T> size = min(abs(c), Vector<T>(T(1)));
        return at(c, size, T(1) - size);
    }
};

// E[erf(z / sqrt 2) erf(z' / sqrt 2)], of c = cov / sqrt((1 + var) (1 + var')), so |c| < 1.
template <class T> struct ArcSine {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> c) const {
        const Vector<T> scale(T(0.63661977236758134308)),
            most(1 - std::numeric_limits<T>::epsilon());
        c = min(max(c, -most), most);
        return {scale * asin(c), scale / sqrt((T(1) - c) * (T(1) + c)), zero<T>()};
    }
};

// exp(-z), where `preactivate` gives z = |x - w|^2 / (2 scale^2). With the value for a slope, the
// pull-back sums delta x, and `finish_radial` makes that the sum of delta (x - w) / scale^2.
template <class T> struct Radial {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) { return value; }
    static RHOFLOW_INLINE Vector<T> curvature_at(Vector<T> value) { return value; }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const Vector<T> value = decay(z);
        return {value, value, value};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
