// The tile kernel for one output and sigma(z) = slope z, where the slope has just two values, as
// ReLU's has. Then with g = sum_s slope(z_s) u_s x_s, the velocities are v_w = a g and v_a = w . g.
//
// So a tile keeps only the signs of z. And a few samples' share of g depends on the particle only
// through those: one vector holds the share for every pattern of signs, and each particle looks its
// own up (the method of the Four Russians). With 16 lanes, a shuffle and an addition do the work of
// four FMAs.
#pragma once

#include "simd/tile.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Narrower vectors hold too few patterns, and most processors that have no wider shuffle slowly.
inline constexpr bool signs_pay = XSIMD_WITH_AVX512F;
template <class T> inline constexpr int signs_at_once = __builtin_ctz(lanes<T>);

// A vector's signs, a bit for each lane.
using Signs = std::uint16_t __attribute__((may_alias));

template <class Sigma> struct KeepingSigns : Sigma {};

template <class Sigma, class T>
RHOFLOW_INLINE Both<Vector<T>> activate(const KeepingSigns<Sigma>& sigma, Both<Vector<T>> z,
                                        Activity<T> kept, Index at) {
    Signs* signs = reinterpret_cast<Signs*>(kept.values) + std::size_t(at) / lanes<T>;
    signs[0] = Signs((z[0] > zero<T>()).mask()), signs[1] = Signs((z[1] > zero<T>()).mask());
    return {sigma(z[0]).value, sigma(z[1]).value};
}

template <class T, class Body>
RHOFLOW_INLINE auto with_two_slopes(const Model<T>& model, Body body) {
    return model.activation.function == Function::relu ? body(KeepingSigns<Relu<T>>{})
                                                       : body(KeepingSigns<LeakyRelu<T>>{});
}

template <class T>
void predict_signs(const Model<T>& model, const Tile<T>& tile, Range blocks, Activity<T> first,
                   Index activity_step, T* scratch, T* partial) {
    sum_blocks(1, tile, blocks, first, activity_step, scratch, partial,
               [&](Index block, const Activity<T> kept) {
                   with_two_slopes(model, [&](const auto sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

// Calls body(its first sample, how many it has) for each pattern; but for the last, with a
// constant.
template <class T, class Body> RHOFLOW_INLINE void for_each_pattern(Index count, Body body) {
    Index first = 0;
    for (; first + signs_at_once<T> <= count; first += signs_at_once<T>)
        body(first, std::integral_constant<int, signs_at_once<T>>{});
    if (first < count) body(first, int(count - first));
}

// Writes a block's rows of patterns, from positive(the number of one of its vectors).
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

// table[samples' pattern][input][lane], from pulls[sample][lane] = slope u.
template <class T> void tabulate(const Tile<T> tile, const T* pulls, Range inputs, T* table) {
    for_each_pattern<T>(tile.count, [&](Index first, auto used) RHOFLOW_INLINE_LAMBDA {
        for (Index k = inputs.begin; k < inputs.end; ++k, table += lanes<T>) {
            Vector<T> sum = zero<T>();
            for (Index s = first; s < first + used; ++s)
                sum =
                    fma(load(pulls + s * lanes<T>), Vector<T>(tile.x[s * tile.x_stride + k]), sum);
            store(table, sum);
        }
    });
}

// Writes or adds g for some blocks, whose velocities follow each other. Scratch: tile.count rows
// for each block, and for four more.
template <class T>
void pull_back_signs(const Model<T>& model, const Tile<T>& tile, Range blocks, KeptSigns<T> kept,
                     const T* u, bool accumulate, T* scratch, T* velocities) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    using Mask = xsimd::batch_bool<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index count = blocks.end - blocks.begin, entries = model.parameters * B,
                depth = (tile.count + signs_at_once<T> - 1) / signs_at_once<T>;
    T *pulls = scratch, *table = pulls + tile.count * L, *patterns = table + depth * pass_rows * L;

    for (int place = 0; place < signs_at_once<T>; ++place) {
        const auto bits = xsimd::to_float(
            xsimd::bitwise_cast<std::make_signed_t<Lane>>(lane_numbers<Lane>() & Lane(1 << place)));
        const Vector<T> slopes =
            with_two_slopes(model, [&](const auto sigma) { return sigma(bits).slope; });
        for (Index s = place; s < tile.count; s += signs_at_once<T>)
            store(pulls + s * L, slopes * u[s]);
    }
    for (Index i = count - 1; i >= 0; --i) {
        const T* values = kept.first + i * kept.step;
        const auto from_bits = [=](Index at) RHOFLOW_INLINE_LAMBDA {
            return Mask::from_mask(reinterpret_cast<const Signs*>(values)[at]);
        };
        const auto from_values = [=](Index at)
                                     RHOFLOW_INLINE_LAMBDA { return load(values + at * L) > T(0); };
        kept.as_bits ? note_patterns(tile.count, from_bits, patterns + i * depth * B)
                     : note_patterns(tile.count, from_values, patterns + i * depth * B);
        for (Index at = 0; !accumulate && at < B; at += L)
            store(velocities + i * entries + at, zero<T>());
    }

    // A few inputs' table stays in the first cache while the blocks go by.
    const Index pieces = (model.inputs + pass_rows - 1) / pass_rows;
    for (Index piece = 0; piece < pieces; ++piece) {
        const Range inputs{model.inputs * piece / pieces, model.inputs * (piece + 1) / pieces};
        const Index rows = inputs.end - inputs.begin;
        tabulate(tile, pulls, inputs, table);
        T* const first = velocities + (1 + inputs.begin) * B;
        for (Index i = 0; i < count; ++i)
            multiply_passes<Layout::by_patterns, halves>(
                rows, table, rows, depth, patterns + i * depth * B,
                {.ahead = first + (i + 1 < count ? (i + 1) * entries : rows * B),
                 .bytes_ahead = rows * B * Index(sizeof(T))},
                Merged<T>{first + i * entries, T(accumulate)});
    }
}

// From g to the velocities.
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
