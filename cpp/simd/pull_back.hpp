// The backward stage of the tile kernel (tile.hpp), from the residuals u to a block's velocity:
//
//     v_a = sum_s u_s sigma(z_s),   v_w = sum_s delta_s x_s,   delta_s = (u_s . a) sigma'(z_s).
//
// The bias is the weight of an input that is always 1. The residuals include 1 / (alpha n).
#pragma once

#include "simd/input_products.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Stands for any activation whose slopes have been kept, so that `slope_of` reads them.
struct KeptSlopes {};

// For one output, in one pass: works out v_a = sum_s u_s sigma(z_s), and writes delta. Even and odd
// samples have separate sums, to hide the latency of an FMA.
template <class Sigma, class T>
void pull_back_output(Index count, const T* a, const TileActivations<T> kept, const T* u,
                      Write write, T* delta, T* velocity) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const V outer[halves] = {load(a), load(a + L)};
    V even[halves] = {zero<T>(), zero<T>()}, odd[halves] = {zero<T>(), zero<T>()};
    const auto add_sample = [&](Index s, V* sums) RHOFLOW_INLINE_LAMBDA {
        const V residual(u[s]);
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const Index at = s * B + half * L;
            sums[half] = fma(residual, load(kept.values + at), sums[half]);
            store(delta + at, residual * outer[half] * slope_of<Sigma>(kept, at));
        }
    };
    for (Index s = 0; s + 1 < count; s += 2) add_sample(s, even), add_sample(s + 1, odd);
    if (count % 2) add_sample(count - 1, even);
    for (int half = 0; half < halves; ++half) {
        const V before = write == Write::add ? load(velocity + half * L) : zero<T>();
        store(velocity + half * L, before + (even[half] + odd[half]));
    }
}

template <class T>
void pull_back(const Model<T>& model, const Tile<T>& tile, Index block,
               const TileActivations<T> kept, const T* u, PullBack columns, Write write, T* delta,
               T* velocity) {
    const T keep = keep_for<T>(write);
    const bool inner = columns == PullBack::all;
    const T* a = block_of(model, block);
    if (model.outputs > 1 || !inner)
        multiply<Layout::by_rows>(model.outputs, u, tile.stride, tile.count, kept.values, keep,
                                  velocity);
    if (!inner) return;
    const auto write_delta = [&]<class Sigma>(const Sigma&) {
        if (model.outputs == 1)
            return pull_back_output<Sigma>(tile.count, a, kept, u, write, delta, velocity);
        multiply<Layout::by_columns>(tile.count, u, tile.stride, model.outputs, a, T(0), delta);
        const TileActivations<T> local = kept; // a copy that the stores below cannot alias
        for (Index at = 0, end = tile.count * block_size<T>; at < end; at += lanes<T>)
            store(delta + at, load(delta + at) * slope_of<Sigma>(local, at));
    };
    if (kept.dropout) {
        write_delta(KeptSlopes{});
    } else {
        with_activation(model.activation, write_delta);
    }
    pull_back_inputs(tile, model.inputs, delta, write, velocity + model.outputs * block_size<T>,
                     hints_for<T>(model, block, write == Write::add ? velocity : a));
}

// A radial unit's v_w is the sum of delta (x - w) / scale^2. The pull-back has given the sum of
// delta x, and the sum of delta alone is a . v_a, because the slope is the value.
template <class T> void finish_radial(const Model<T>& model, Index block, T* velocity) {
    constexpr Index B = block_size<T>;
    const T* theta = block_of(model, block);
    for (Index lane = 0; lane < B; lane += lanes<T>) {
        Vector<T> total = zero<T>();
        Index at = lane;
        for (; at < model.outputs * B; at += B)
            total = fma(load(theta + at), load(velocity + at), total);
        for (; at < model.parameters * B; at += B)
            store(velocity + at,
                  fnma(total, load(theta + at), load(velocity + at)) * model.activation.precision);
    }
}

} // namespace rhoflow::RHOFLOW_ISA
