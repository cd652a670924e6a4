// A faster tile kernel for one output and ReLU or leaky ReLU, which keeps only the signs of z.
//
// These activations are sigma(z) = slope(z) z, where the slope has just two values. So with g =
// sum_s slope(z_s) u_s x_s, the velocities are v_w = a g and v_a = w . g.
//
// A few samples' share of g depends on the particle only through its *pattern*, the signs of its z
// on those samples. One vector holds the share for every pattern, with a lane for each, and each
// particle looks its own up. This is the method of the Four Russians. With 16 lanes a pattern
// covers four samples, so a shuffle and an addition do the work of four FMAs.
#pragma once

#include "simd/tile.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The method needs AVX-512. Narrower vectors hold too few patterns, and most processors that have
// no wider ones shuffle slowly.
inline constexpr bool signs_pay = XSIMD_WITH_AVX512F;
// The number of samples in a pattern, which is log2 of the number of lanes.
template <class T> inline constexpr int signs_at_once = __builtin_ctz(lanes<T>);

// A vector's signs, a bit for each lane.
using Signs = std::uint16_t __attribute__((may_alias));

// Marks an activation, so that the overload of `activate` below is chosen for it.
template <class Sigma> struct KeepingSigns : Sigma {};

template <class Sigma, class T>
RHOFLOW_INLINE Both<Vector<T>> activate(const KeepingSigns<Sigma>& sigma, Both<Vector<T>> z,
                                        TileActivations<T> kept, Index at) {
    Signs* signs = reinterpret_cast<Signs*>(kept.values) + std::size_t(at) / lanes<T>;
    signs[0] = Signs((z[0] > zero<T>()).mask()), signs[1] = Signs((z[1] > zero<T>()).mask());
    return {sigma(z[0]).value, sigma(z[1]).value};
}

template <class T, class Body>
RHOFLOW_INLINE auto with_two_slopes(const Model<T>& model, Body body) {
    if (model.activation.function == Function::relu) return body(KeepingSigns<Relu<T>>{});
    if (model.activation.function == Function::leaky_relu)
        return body(KeepingSigns<LeakyRelu<T>>{});
    unsupported_case();
}

template <class T>
void predict_signs(const Model<T>& model, const Tile<T>& tile, Range blocks,
                   TileActivations<T> first, Index kept_step, T* scratch, T* partial) {
    sum_blocks(1, tile, blocks, first, kept_step, scratch, partial,
               [&](Index block, const TileActivations<T> kept) {
                   with_two_slopes(model, [&](const auto sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

// Cuts `count` samples into runs of a pattern each, and calls body(the run's first sample, its
// length). The length of a full run is a compile-time constant, so that loops over it are unrolled.
template <class T, class Body> RHOFLOW_INLINE void for_each_pattern(Index count, Body body) {
    Index first = 0;
    for (; first + signs_at_once<T> <= count; first += signs_at_once<T>)
        body(first, std::integral_constant<int, signs_at_once<T>>{});
    if (first < count) body(first, int(count - first));
}

// Writes a block's patterns, as integers, with a block row for each run of samples. positive(sample
// * halves + half) returns where z > 0 in that vector.
template <class T, class Positive>
RHOFLOW_INLINE void note_patterns(Index count, Positive positive, T* patterns) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    for_each_pattern<T>(count, [&](Index first, auto used) RHOFLOW_INLINE_LAMBDA {
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half, patterns += lanes<T>) {
            Vector<T> pattern = zero<T>();
            for (int place = 0; place < used; ++place) {
                const auto bit = xsimd::bitwise_cast<T>(Vector<Lane>(Lane(1) << place));
                pattern = select(positive((first + place) * halves + half), pattern | bit, pattern);
            }
            store(patterns, pattern);
        }
    });
}

// Writes every pattern's share of g for some inputs, as table[run of samples][input][pattern].
// `slope_residuals` is [sample][pattern], and holds u times the slope that the pattern gives the
// sample.
template <class T>
void tabulate(const Tile<T> tile, const T* slope_residuals, Range inputs, T* table) {
    for_each_pattern<T>(tile.count, [&](Index first, auto used) RHOFLOW_INLINE_LAMBDA {
        for (Index k = inputs.begin; k < inputs.end; ++k, table += lanes<T>) {
            Vector<T> sum = zero<T>();
            for (Index s = first; s < first + used; ++s)
                sum = fma(load(slope_residuals + s * lanes<T>),
                          Vector<T>(tile.x[s * tile.x_stride + k]), sum);
            store(table, sum);
        }
    });
}

template <class T>
void pull_back_signs(const Model<T>& model, const Tile<T>& tile, Range blocks, KeptSigns<T> kept,
                     const T* u, Write write, T* scratch, T* velocities) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    using Mask = xsimd::batch_bool<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index count = blocks.end - blocks.begin, entries = model.parameters * B,
                depth = (tile.count + signs_at_once<T> - 1) / signs_at_once<T>;
    T *slope_residuals = scratch, *table = slope_residuals + tile.count * L,
      *patterns = table + depth * pass_rows * L;

    // Lane p stands for pattern p, in which the sample at `place` is positive if that bit of p is
    // set.
    for (int place = 0; place < signs_at_once<T>; ++place) {
        const auto bits = xsimd::to_float(
            xsimd::bitwise_cast<std::make_signed_t<Lane>>(lane_numbers<Lane>() & Lane(1 << place)));
        const Vector<T> slopes =
            with_two_slopes(model, [&](const auto sigma) { return sigma(bits).slope; });
        for (Index s = place; s < tile.count; s += signs_at_once<T>)
            store(slope_residuals + s * L, slopes * u[s]);
    }
    // Find each block's patterns. Its column of a is not used until `finish_signs`.
    for (Index i = count - 1; i >= 0; --i) {
        const T* values = kept.first + i * kept.step;
        const auto from_bits = [=](Index at) RHOFLOW_INLINE_LAMBDA {
            return Mask::from_mask(reinterpret_cast<const Signs*>(values)[at]);
        };
        const auto from_values = [=](Index at)
                                     RHOFLOW_INLINE_LAMBDA { return load(values + at * L) > T(0); };
        if (kept.as_bits) {
            note_patterns(tile.count, from_bits, patterns + i * depth * B);
        } else {
            note_patterns(tile.count, from_values, patterns + i * depth * B);
        }
        if (write == Write::assign)
            for (Index at = 0; at < B; at += L) store(velocities + i * entries + at, zero<T>());
    }

    // The table is made for a few inputs at a time, and stays in the first-level cache while all
    // the blocks look it up.
    const Index pieces = (model.inputs + pass_rows - 1) / pass_rows;
    for (Index piece = 0; piece < pieces; ++piece) {
        const Range inputs{model.inputs * piece / pieces, model.inputs * (piece + 1) / pieces};
        const Index rows = inputs.end - inputs.begin;
        tabulate(tile, slope_residuals, inputs, table);
        T* const first = velocities + (1 + inputs.begin) * B;
        for (Index i = 0; i < count; ++i)
            multiply_passes<Layout::by_patterns, halves>(
                rows, table, rows, depth, patterns + i * depth * B,
                {.ahead = first + (i + 1 < count ? (i + 1) * entries : rows * B),
                 .bytes_ahead = rows * B * Index(sizeof(T))},
                Merged<T>{first + i * entries, keep_for<T>(write)});
    }
}

// Replaces g by v_w = a g, and writes v_a = w . g.
template <class T> void finish_signs(const Model<T>& model, Index block, T* velocity) {
    constexpr Index B = block_size<T>, L = lanes<T>;
    const T* theta = block_of(model, block);
    const Both<Vector<T>> a = load_row(theta);
    Both<Vector<T>> sums{zero<T>(), zero<T>()};
    for (Index row = B; row < model.parameters * B; row += B) {
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const Vector<T> g = load(velocity + row + half * L);
            sums[half] = fma(load(theta + row + half * L), g, sums[half]);
            store(velocity + row + half * L, a[half] * g);
        }
    }
    store(velocity, sums[0]), store(velocity + L, sums[1]);
}

template <class T> constexpr SignStages<T> sign_stages() {
    if constexpr (signs_pay) return {predict_signs<T>, pull_back_signs<T>, finish_signs<T>};
    return {};
}

} // namespace rhoflow::RHOFLOW_ISA
