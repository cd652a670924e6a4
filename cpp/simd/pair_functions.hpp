// Functions of a pair of vectors that the tile kernel runs as if they were activations.
//
// For closed-form pair forces, the other particles take the place of the samples, and w . x is the
// correlation c of two units. None of the first two gives a curvature.
#pragma once

#include "simd/activations.hpp"

namespace rhoflow::RHOFLOW_ISA {

// E[relu(z) relu(z')] for standard normals of correlation c, which is
//
//     (sqrt(1 - c^2) + c (pi - acos c)) / (2 pi).
//
// Its slope is (pi - acos c) / (2 pi). That loses half its digits at |c| = 1, but there it
// multiplies a tangent vector that is as angle_share as the error.
template <class T> struct ArcCosine {
    // `size` is |c|, and `gap` is 1 - |c|, which a caller may know to more digits than c gives.
    static RHOFLOW_INLINE Jet<T> at(Vector<T> c, Vector<T> size, Vector<T> gap) {
        const Vector<T> inverse_two_pi(T(0.15915494309189533577));
        const Vector<T> root = sqrt(gap),
                        angle_share = root * arc_cosine_over_root(size) * inverse_two_pi;
        const Vector<T> slope = select(c < zero<T>(), angle_share, T(0.5) - angle_share);
        return {fma(slope, c, root * sqrt(T(1) + size) * inverse_two_pi), slope, zero<T>()};
    }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> c) const {
        const Vector<T> size = min(abs(c), Vector<T>(T(1)));
        return at(c, size, T(1) - size);
    }
};

// E[erf(z / sqrt 2) erf(z' / sqrt 2)] = (2 / pi) asin c for centred normals, where c = cov /
// sqrt((1 + var) (1 + var')). So |c| < 1.
template <class T> struct ArcSine {
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> c) const {
        const Vector<T> scale(T(0.63661977236758134308)),
            most(1 - std::numeric_limits<T>::epsilon());
        c = min(max(c, -most), most);
        return {scale * asin(c), scale / sqrt((T(1) - c) * (T(1) + c)), zero<T>()};
    }
};

// The radial unit exp(-z), for which `preactivate` gives z = |x - w|^2 / (2 scale^2). Its gradient
// in w is its value times (x - w) / scale^2. So it reports its value as its slope and its
// curvature. The pull-back then sums delta x as for any unit, and `finish_radial` turns that into
// the sum of delta (x - w) / scale^2.
template <class T> struct Radial {
    static RHOFLOW_INLINE Vector<T> slope_at(Vector<T> value) { return value; }
    static RHOFLOW_INLINE Vector<T> curvature_at(Vector<T> value) { return value; }
    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const Vector<T> value = exp_minus(z);
        return {value, value, value};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
