// Piecewise polynomials: a binary search without branches for each lane's piece, then Horner's
// rule.
//
// Any activation that is not built in is fitted by one of these. `Pieces` describes the table.
#pragma once

#include "simd/activations.hpp"

namespace rhoflow::RHOFLOW_ISA {

// For each lane, the index of an entry in a row of the table.
template <class T> using Slots = Vector<xsimd::as_integer_t<T>>;

// `permute` returns row[slot] for slots below `window`. It is several times faster than a gather.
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

// Returns row[slot], for slots below Windows * window. With Windows = 0 it gathers, for any slots.
template <int Windows, class T> RHOFLOW_INLINE Vector<T> look_up(const T* row, Slots<T> slot) {
    if constexpr (Windows == 0) {
        return Vector<T>::gather(row, slot);
    } else if constexpr (Windows == 1) {
        return permute(row, slot);
    } else {
        constexpr int half = Windows / 2 * window<T>;
        const auto upper = xsimd::batch_bool_cast<T>((slot & Slots<T>(half)) != Slots<T>(0));
        return select(upper, look_up<Windows / 2>(row + half, slot),
                      look_up<Windows / 2>(row, slot));
    }
}

// An activation, in the sense of activations.hpp.
template <class T> struct Piecewise {
    using V = Vector<T>;
    Pieces<T> pieces;
    Index first_probe; // the largest power of two below the number of pieces, or 0

    explicit Piecewise(const Pieces<T>& pieces) : pieces(pieces), first_probe(1) {
        while (first_probe < pieces.count) first_probe *= 2;
        first_probe /= 2;
    }

    // It takes both halves of a block at once, so that they share the table's loads and hide each
    // other's latency.
    RHOFLOW_INLINE Both<Jet<T>> operator()(Both<V> z) const {
        const V size = max(abs(z[0]), abs(z[1])), reach(pieces.reach);
        if (__builtin_expect(!all(size <= reach), 0)) {
            // Reports a pre-activation that lies beyond the pieces, and replaces it by NaN.
            const auto mark = [&](V half) RHOFLOW_INLINE_LAMBDA {
                const auto outside = abs(half) > reach;
                T out_of_reach = reduce_max(select(outside, abs(half), zero<T>()));
                if (out_of_reach > 0)
                    __atomic_store(pieces.out_of_reach, &out_of_reach, __ATOMIC_RELAXED);
                return select(outside, V(T(__builtin_nan(""))), half);
            };
            z[0] = mark(z[0]), z[1] = mark(z[1]);
        }
        if (pieces.count <= window<T>) return evaluate<1>(z);
        if (pieces.count <= 2 * window<T>) return evaluate<2>(z);
        if (pieces.count <= 4 * window<T>) return evaluate<4>(z);
        return evaluate<0>(z);
    }

    template <int Windows> RHOFLOW_INLINE Both<Jet<T>> evaluate(Both<V> z) const {
        using Integer = xsimd::as_integer_t<T>;
        const auto each = [](auto body) RHOFLOW_INLINE_LAMBDA { body(0), body(1); };
        // Find each lane's piece, in the row of left ends.
        const T* row = pieces.table;
        Both<Slots<T>> slot{Slots<T>(0), Slots<T>(0)};
        for (Index probe = first_probe; probe > 0; probe /= 2)
            each([&](int i) RHOFLOW_INLINE_LAMBDA {
                const Slots<T> next = slot[i] + Slots<T>(Integer(probe));
                const auto beyond = z[i] > look_up<Windows>(row, next);
                slot[i] = select(xsimd::batch_bool_cast<Integer>(beyond), next, slot[i]);
            });

        // Horner's rule in t = (z - centre) * scale, with the first two derivatives beside the
        // value.
        V scale[halves], t[halves], value[halves], slope[halves], half_curvature[halves];
        each([&](int i) RHOFLOW_INLINE_LAMBDA {
            scale[i] = look_up<Windows>(row + 2 * pieces.stride, slot[i]);
            t[i] = (z[i] - look_up<Windows>(row + pieces.stride, slot[i])) * scale[i];
            value[i] = look_up<Windows>(row + 3 * pieces.stride, slot[i]);
            slope[i] = half_curvature[i] = zero<T>();
        });
        row += 4 * pieces.stride;
        for (int power = pieces.degree; power > 0; --power, row += pieces.stride)
            each([&](int i) RHOFLOW_INLINE_LAMBDA {
                half_curvature[i] = fma(half_curvature[i], t[i], slope[i]);
                slope[i] = fma(slope[i], t[i], value[i]);
                value[i] = fma(value[i], t[i], look_up<Windows>(row, slot[i]));
            });
        const auto jet = [&](int i) RHOFLOW_INLINE_LAMBDA -> Jet<T> {
            return {value[i], slope[i] * scale[i],
                    (half_curvature[i] * scale[i]) * (scale[i] + scale[i])};
        };
        return {jet(0), jet(1)};
    }
};

} // namespace rhoflow::RHOFLOW_ISA
