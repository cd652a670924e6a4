// The tile kernel, which takes a tile of samples through the network and back in four stages.
//
//   predict    a group of blocks' share of f(x) = alpha sum_i m_i a_i sigma(w_i . x + b_i)
//   reduce     the sum of the groups' shares, in order: the only place where particles meet
//   residual   u = -dloss/df, times any weight of the sample
//   pull_back  the tile's share of a block's velocity, v = E[u . grad sigma*] / alpha
//
// The matrix of all samples by all particles never exists. This file holds the two middle stages,
// and predict.hpp and pull_back.hpp the others. particle_kernels.hpp documents their arguments, and
// particles/sweep.cpp calls them in turn.
// input_products.hpp has the two products with x, which go by indices if x is sparse, and
// many_outputs.hpp has another form of `predict`.
#pragma once

#include "simd/losses.hpp"
#include "simd/predict.hpp"
#include "simd/pull_back.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
void reduce(const Tile<T>& tile, Index outputs, const T* partials, Index groups, T* f) {
    const Index group_size = outputs * tile.stride;
    for (Index row = 0; row < group_size; row += tile.stride)
        for (Index at = row; at < row + tile.count; at += lanes<T>) {
            Vector<T> sum = load(partials + at);
            for (Index group = 1; group < groups; ++group)
                sum += load(partials + group * group_size + at);
            store(f + at, sum);
        }
}

template <class T>
void residual(Loss loss, const Tile<T>& tile, Index outputs, const T* predictions, T scale, T* u,
              Score* score, bool with_loss) {
    using V = Vector<T>;
    V losses = zero<T>(), hits = zero<T>(), magnitudes = zero<T>();
    for (Index s = 0; s < tile.count; s += lanes<T>) {
        const auto f = [&](Index c) { return load(predictions + c * tile.stride + s); };
        const auto y = [&](Index c) { return load(tile.y + c * tile.stride + s); };
        const auto u_of = [&](Index c) -> V& {
            return *reinterpret_cast<V*>(u + c * tile.stride + s);
        };
        const auto weigh = [&](V value) {
            return tile.weights ? weighted<T>(load(tile.weights + s), value) : value;
        };
        const Index used = used_lanes(tile, s);
        if (u) residual_of(loss, used, outputs, f, y, scale, u_of);
        if (u && tile.weights)
            for (Index c = 0; c < outputs; ++c) u_of(c) = weigh(u_of(c));
        if (!score) continue;
        for (Index c = 0; c < outputs; ++c) magnitudes += abs(f(c));
        if (!with_loss) continue;
        const auto is_used = lane_numbers<T>() < V(T(used));
        losses += select(is_used, weigh(loss_of<T>(loss, used, outputs, f, y)), zero<T>());
        hits += select(is_used, weigh(correct<T>(loss, outputs, f, y)), zero<T>());
    }
    if (!score) return;
    score->loss += reduce_add(losses);
    score->correct += reduce_add(hits);
    score->magnitude += reduce_add(magnitudes);
}

} // namespace rhoflow::RHOFLOW_ISA
