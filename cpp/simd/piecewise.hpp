// Piecewise polynomials in SIMD: a branchless search for each lane's piece, then Horner's rule.
#pragma once

#include "simd/activations.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T> using Slots = Vector<xsimd::as_integer_t<T>>;

// One permute looks up `window` entries, several times faster than a gather.
#if XSIMD_WITH_AVX512F
template <class T> inline constexpr Index window = 2 * lanes<T>;
RHOFLOW_INLINE Vector<float> permute(const float* row, Slots<float> slot) {
    return _mm512_permutex2var_ps(load(row), slot, load(row + lanes<float>));
}
RHOFLOW_INLINE Vector<double> permute(const double* row, Slots<double> slot) {
    return _mm512_permutex2var_pd(load(row), slot, load(row + lanes<double>));
}
#elif XSIMD_WITH_AVX2
template <class T> inline constexpr Index window = lanes<T>;
RHOFLOW_INLINE Vector<float> permute(const float* row, Slots<float> slot) {
    return _mm256_permutevar8x32_ps(load(row), slot);
}
RHOFLOW_INLINE Vector<double> permute(const double* row, Slots<double> slot) {
    const Slots<double> words = (slot << 1) | (((slot << 1) + 1) << 32);
    return _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(load(row)), words));
}
#else
template <class T> inline constexpr Index window = 1;
template <class T> RHOFLOW_INLINE Vector<T> permute(const T* row, Slots<T>) { return row[0]; }
#endif

// row[slot], for slots below Windows * window; with no windows, for any.
template <int Windows, class T> RHOFLOW_INLINE Vector<T> look_up(const T* row, Slots<T> slot) {
    if constexpr (Windows == 0) {
        return Vector<T>::gather(row, slot);
    } else if constexpr (Windows == 1) {
        return permute(row, slot);
    } else {
        constexpr int half = Windows / 2 * window<T>;
        const auto upper = xsimd::batch_bool_cast<T>((slot & Slots<T>(half)) != Slots<T>(0));
        return select(upper, look_up<Windows / 2>(row + half, slot), look_up<Windows / 2>(row, slot));
    }
}

template <class T> struct Piecewise {
    Pieces<T> pieces;
    Index first_probe; // the largest power of two below the number of pieces, or 0

    explicit Piecewise(const Pieces<T>& pieces) : pieces(pieces), first_probe(1) {
        while (first_probe < pieces.count) first_probe *= 2;
        first_probe /= 2;
    }

    RHOFLOW_INLINE Jet<T> operator()(Vector<T> z) const {
        const auto outside = abs(z) > Vector<T>(pieces.reach);
        if (__builtin_expect(any(outside), 0)) {
            T escaped = reduce_max(select(outside, abs(z), zero<T>()));
            __atomic_store(pieces.escaped, &escaped, __ATOMIC_RELAXED);
            z = select(outside, Vector<T>(T(__builtin_nan(""))), z);
        }
        if (pieces.count <= window<T>) return evaluate<1>(z);
        if (pieces.count <= 2 * window<T>) return evaluate<2>(z);
        if (pieces.count <= 4 * window<T>) return evaluate<4>(z);
        return evaluate<0>(z);
    }

    template <int Windows> RHOFLOW_INLINE Jet<T> evaluate(Vector<T> z) const {
        using Integer = xsimd::as_integer_t<T>;
        const T* row = pieces.table;
        Slots<T> slot(0);
        for (Index probe = first_probe; probe > 0; probe /= 2) {
            const Slots<T> next = slot + Slots<T>(Integer(probe));
            const auto beyond = z > look_up<Windows>(row, next);
            slot = select(xsimd::batch_bool_cast<Integer>(beyond), next, slot);
        }
        const auto next_row = [&]() RHOFLOW_INLINE_LAMBDA {
            return look_up<Windows>(row += pieces.stride, slot);
        };
        const Vector<T> centre = next_row(), scale = next_row(), t = (z - centre) * scale;
        Vector<T> value = next_row(), slope = zero<T>(), half_curvature = zero<T>();
        for (int power = pieces.degree; power > 0; --power) {
            half_curvature = fma(half_curvature, t, slope);
            slope = fma(slope, t, value);
            value = fma(value, t, next_row());
        }
        return {value, slope * scale, (half_curvature * scale) * (scale + scale)};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
