// The tile kernel: a tile of samples against blocks of particles, in four stages.
//
//   predict    a group of blocks' share of f(x) = alpha sum_i m_i a_i sigma(w_i . x + b_i)
//   reduce     the groups' shares, summed in order: the only place where particles meet
//   residual   u = -dloss/df
//   pull_back  a block's share of v = E[u . grad sigma*] / alpha
#pragma once

#include "simd/losses.hpp"
#include "simd/multiply.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

// |x - w|^2 / (2 scale^2), from the differences: |x|^2 - 2 w . x + |w|^2 would cancel.
template <class T>
void half_distances(const Model<T>& model, const Tile<T>& tile, const T* w, T* z) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, rows = 4;
    const V scale(model.activation.precision / 2);
    for (Index first = 0; first < tile.count; first += rows) {
        V sums[rows * halves];
        for (V& sum : sums) sum = zero<T>();
        for (Index k = 0; k < model.dim; ++k) {
            RHOFLOW_UNROLL
            for (Index i = 0; i < rows * halves; ++i) {
                const Index s = lesser(first + i / halves, tile.count - 1);
                const V gap =
                    V(tile.x[s * tile.x_stride + k]) - load(w + k * B + i % halves * lanes<T>);
                sums[i] = fma(gap, gap, sums[i]);
            }
        }
        RHOFLOW_UNROLL
        for (Index i = 0; i < rows * halves; ++i)
            if (first + i / halves < tile.count)
                store(z + first * B + i * lanes<T>, sums[i] * scale);
    }
}

template <class T, class Finish>
RHOFLOW_INLINE void preactivate_and(const Model<T>& model, const Tile<T>& tile, Index block,
                                    const Finish& finish) {
    multiply_and<Layout::by_rows>(tile.count, tile.x, tile.x_stride, model.inputs,
                                  inner_weights(model, block),
                                  hints_for(model, block, block_of(model, block + 1)), finish);
}

template <class T>
RHOFLOW_INLINE void preactivate(const Model<T>& model, const Tile<T>& tile, Index block, T* z) {
    if (model.activation.function == Function::radial)
        return half_distances(model, tile, inner_weights(model, block), z);
    preactivate_and(model, tile, block, Merged<T>{z, 0});
}

// Activates a block, and adds it to sums[output][sample][lane].
template <class Sigma, class T>
void activate_and_add(const Sigma sigma, const Model<T>& model, const Tile<T>& tile, Index block,
                      const Activity<T> kept, T* sums) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index count = tile.count;
    const auto adder = [&](Index output) RHOFLOW_INLINE_LAMBDA {
        const T *a = block_of(model, block) + output * B, *weight = model.scaled_masses + block * B;
        const V low = load(a) * load(weight), high = load(a + L) * load(weight + L);
        return [=, sum = sums + output * tile.stride * L](Index s, Both<V> row)
                   RHOFLOW_INLINE_LAMBDA {
                       store(sum + s * L, fma(high, row[1], fma(low, row[0], load(sum + s * L))));
                   };
    };
    const auto first_output = [=, add = adder(0), values = kept.values,
                               slopes = kept.slopes](Index s, Both<V> z) RHOFLOW_INLINE_LAMBDA {
        add(s, activate(sigma, z, Activity<T>{values, slopes}, s * B));
    };
    if constexpr (Curved<Sigma>) {
        preactivate(model, tile, block, kept.values);
        for (Index s = 0; s < count; ++s) first_output(s, load_row(kept.values + s * B));
    } else { // it costs less than a trip through the cache would
        preactivate_and(model, tile, block,
                        [&](auto each) RHOFLOW_INLINE_LAMBDA { each(first_output); });
    }
    for (Index output = 1; output < model.outputs; ++output) {
        const auto add = adder(output);
        for (Index s = 0; s < count; ++s) add(s, load_row(kept.values + s * B));
    }
}

// Calls add_block(block, its activity) to add to `sums`, [channel][tile.stride][lane], and then
// sums the lanes. The blocks' activations lie `activity_step` apart; with 0, each overwrites the
// last.
template <class T, class AddBlock>
RHOFLOW_INLINE void sum_blocks(Index channels, const Tile<T>& tile, Range blocks, Activity<T> kept,
                               Index activity_step, T* sums, T* partial, AddBlock add_block) {
    constexpr Index L = lanes<T>;
    for (Index channel = 0; channel < channels; ++channel)
        for (Index s = 0; s < tile.count; ++s)
            store(sums + (channel * tile.stride + s) * L, zero<T>());

    for (Index block = blocks.begin; block < blocks.end; ++block) {
        add_block(block, kept);
        kept.values += activity_step, kept.slopes += activity_step;
        if (kept.keeps_changes) kept.moves += activity_step, kept.bends += activity_step;
    }

    for (Index channel = 0; channel < channels; ++channel) {
        const auto* rows = reinterpret_cast<const Vector<T>*>(sums) + channel * tile.stride;
        T* totals = partial + channel * tile.stride;
        Index s = 0;
        for (; s + L <= tile.count; s += L) store(totals + s, sum_each<T>(rows + s));
        if (s < tile.count) store(totals + s, zero<T>());
        for (; s < tile.count; ++s) totals[s] = reduce_add(rows[s]);
    }
}

// Scratch: outputs * tile.stride vectors.
template <class T>
void predict(const Model<T>& model, const Tile<T>& tile, Range blocks, Activity<T> first,
             Index activity_step, T* scratch, T* partial) {
    sum_blocks(model.outputs, tile, blocks, first, activity_step, scratch, partial,
               [&](Index block, const Activity<T> kept) {
                   with_activation(model.activation, [&](const auto& sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

// partials[group][output][tile.stride]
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

// Writes scale * u, unless `u` is null, and adds to the score, unless that is.
template <class T>
void residual(Loss loss, const Tile<T>& tile, Index outputs, const T* predictions, T scale, T* u,
              Score* score, bool with_loss) {
    using V = Vector<T>;
    V losses = zero<T>(), hits = zero<T>(), magnitudes = zero<T>();
    for (Index s = 0; s < tile.count; s += lanes<T>) {
        const auto f = [&](Index c) { return load(predictions + c * tile.stride + s); };
        const auto y = [&](Index c) { return load(tile.y + c * tile.stride + s); };
        if (u)
            residual_of(loss, outputs, f, y, scale, [&](Index c) -> V& {
                return *reinterpret_cast<V*>(u + c * tile.stride + s);
            });
        if (!score) continue;
        for (Index c = 0; c < outputs; ++c) magnitudes += abs(f(c));
        if (!with_loss) continue;
        const auto used = lane_numbers<T>() < V(T(tile.count - s));
        losses += select(used, loss_of<T>(loss, outputs, f, y), zero<T>());
        hits += select(used, correct<T>(outputs, f, y), zero<T>());
    }
    if (!score) return;
    score->loss += reduce_add(losses);
    score->correct += reduce_add(hits);
    score->magnitude += reduce_add(magnitudes);
}

// The activations again, for a tile whose activations were too many to keep.
template <class T>
void reactivate(const Model<T>& model, const Tile<T>& tile, Index block, const Activity<T> kept) {
    preactivate(model, tile, block, kept.values);
    with_activation(model.activation, [kept, end = tile.count * block_size<T>](const auto sigma) {
        for (Index at = 0; at < end; at += block_size<T>)
            activate(sigma, load_row(kept.values + at), kept, at);
    });
}

// One output, in one pass: v_a = sum_s u_s sigma(z_s), and delta_s = u_s a sigma'(z_s).
template <class Sigma, class T>
void pull_back_output(Index count, const T* a, const Activity<T> kept, const T* u, bool accumulate,
                      T* delta, T* velocity) {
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
        const V before = accumulate ? load(velocity + half * L) : zero<T>();
        store(velocity + half * L, before + (even[half] + odd[half]));
    }
}

// Writes or adds to the block's velocity[row][lane]; without `inner`, to the rows of a alone.
// Scratch: tile.count rows of a block.
template <class T>
void pull_back(const Model<T>& model, const Tile<T>& tile, Index block, const Activity<T> kept,
               const T* u, bool inner, bool accumulate, T* delta, T* velocity) {
    const T keep = accumulate;
    const T* a = block_of(model, block);
    if (model.outputs > 1 || !inner)
        multiply<Layout::by_rows>(model.outputs, u, tile.stride, tile.count, kept.values, keep,
                                  velocity);
    if (!inner) return;
    with_activation(model.activation, [&]<class Sigma>(const Sigma&) {
        if (model.outputs == 1)
            return pull_back_output<Sigma>(tile.count, a, kept, u, accumulate, delta, velocity);
        multiply<Layout::by_columns>(tile.count, u, tile.stride, model.outputs, a, T(0), delta);
        const Activity<T> activity = kept;
        for (Index at = 0, end = tile.count * block_size<T>; at < end; at += lanes<T>)
            store(delta + at, load(delta + at) * slope_of<Sigma>(activity, at));
    });
    multiply<Layout::by_columns>(model.inputs, tile.x, tile.x_stride, tile.count, delta, keep,
                                 velocity + model.outputs * block_size<T>,
                                 hints_for<T>(model, block, accumulate ? velocity : a));
}

// A radial unit's v_w is the sum of delta (x - w) / scale^2, and the sum of delta is a . v_a.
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
