// The forward stage of the tile kernel (tile.hpp): pre-activations, activations and predictions.
#pragma once

#include "simd/input_products.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Writes a radial unit's z = |x - w|^2 / (2 scale^2), as [sample][lane]. It sums the squares of the
// differences, because |x|^2 - 2 w . x + |w|^2 would cancel.
template <class T>
void half_distances(const Model<T>& model, const Tile<T>& tile, const T* w, T* z) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, at_once = 4; // samples, whose sums stay in registers
    const V scale(model.activation.precision / 2);
    for (Index first = 0; first < tile.count; first += at_once) {
        V sums[at_once * halves];
        for (V& sum : sums) sum = zero<T>();
        for (Index k = 0; k < model.dim; ++k) {
            RHOFLOW_UNROLL
            for (Index i = 0; i < at_once * halves; ++i) {
                const Index s = min_index(first + i / halves, tile.count - 1);
                const V gap =
                    V(tile.x[s * tile.x_stride + k]) - load(w + k * B + i % halves * lanes<T>);
                sums[i] = fma(gap, gap, sums[i]);
            }
        }
        RHOFLOW_UNROLL
        for (Index i = 0; i < at_once * halves; ++i)
            if (first + i / halves < tile.count)
                store(z + first * B + i * lanes<T>, sums[i] * scale);
    }
}

// Hands a block's pre-activations z = w . x + b to a finish of multiply.hpp, a row for each sample.
template <class T, class Finish>
RHOFLOW_INLINE void preactivate_and(const Model<T>& model, const Tile<T>& tile, Index block,
                                    const Finish& finish) {
    multiply_inputs_and(tile, model.inputs, inner_weights(model, block),
                        hints_for(model, block, block_of(model, block + 1)), finish);
}

// Writes a block's pre-activations, as [sample][lane].
template <class T>
RHOFLOW_INLINE void preactivate(const Model<T>& model, const Tile<T>& tile, Index block, T* z) {
    if (model.activation.function == Function::radial)
        return half_distances(model, tile, inner_weights(model, block), z);
    preactivate_and(model, tile, block, Merged<T>{z, 0});
}

// Returns a function of (sample, its block row of activations), which adds alpha m a sigma(z) for
// one output to `sums`, [output][tile.stride] vectors. The block's two halves go into the same
// vector.
template <class T>
RHOFLOW_INLINE auto output_adder(const Model<T>& model, const Tile<T>& tile, Index block,
                                 Index output, T* sums) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const T *a = block_of(model, block) + output * B, *weight = model.scaled_masses + block * B;
    const V low = load(a) * load(weight), high = load(a + L) * load(weight + L);
    return [=, sum = sums + output * tile.stride * L](Index s, Both<V> row) RHOFLOW_INLINE_LAMBDA {
        store(sum + s * L, fma(high, row[1], fma(low, row[0], load(sum + s * L))));
    };
}

// Adds a block's kept activations to the sums of the outputs from `first` on.
template <class T>
RHOFLOW_INLINE void add_outputs(const Model<T>& model, const Tile<T>& tile, Index block,
                                Index first, const T* values, T* sums) {
    const Index count = tile.count;
    for (Index output = first; output < model.outputs; ++output) {
        const auto add = output_adder(model, tile, block, output, sums);
        for (Index s = 0; s < count; ++s) add(s, load_row(values + s * block_size<T>));
    }
}

// Works out and keeps a block's activations, and adds them to the sums of all the outputs.
template <class Sigma, class T>
void activate_and_add(const Sigma sigma, const Model<T>& model, const Tile<T>& tile, Index block,
                      const TileActivations<T> kept, T* sums) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const Index count = tile.count;
    const auto first_output = [=, add = output_adder(model, tile, block, 0, sums),
                               values = kept.values,
                               slopes = kept.slopes](Index s, Both<V> z) RHOFLOW_INLINE_LAMBDA {
        add(s, activate(sigma, z, TileActivations<T>{values, slopes}, s * B));
    };
    if constexpr (Curved<Sigma>) {
        preactivate(model, tile, block, kept.values);
        for (Index s = 0; s < count; ++s) first_output(s, load_row(kept.values + s * B));
    } else {
        // A piecewise linear sigma is applied in registers, which costs less than storing z would.
        preactivate_and(model, tile, block,
                        [&](auto each) RHOFLOW_INLINE_LAMBDA { each(first_output); });
    }
    add_outputs(model, tile, block, 1, kept.values, sums);
}

// The loop of every `predict`. It calls add_block(block, where to keep its activations), which adds
// to `sums`, [channel][tile.stride] vectors. It then sums each vector's lanes into `partial`. A
// channel is an output or its change. With a `kept_step` of 0, each block overwrites the last one's
// activations.
template <class T, class AddBlock>
RHOFLOW_INLINE void sum_blocks(Index channels, const Tile<T>& tile, Range blocks,
                               TileActivations<T> kept, Index kept_step, T* sums, T* partial,
                               AddBlock add_block) {
    constexpr Index L = lanes<T>;
    for (Index channel = 0; channel < channels; ++channel)
        for (Index s = 0; s < tile.count; ++s)
            store(sums + (channel * tile.stride + s) * L, zero<T>());

    for (Index block = blocks.begin; block < blocks.end; ++block) {
        add_block(block, kept);
        kept.values += kept_step, kept.slopes += kept_step;
        if (kept.keeps_changes) kept.z_changes += kept_step, kept.slope_changes += kept_step;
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

template <class T>
void predict(const Model<T>& model, const Tile<T>& tile, Range blocks, TileActivations<T> first,
             Index kept_step, T* scratch, T* partial) {
    sum_blocks(model.outputs, tile, blocks, first, kept_step, scratch, partial,
               [&](Index block, const TileActivations<T> kept) {
                   with_activation(model.activation, [&](const auto& sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

template <class T>
void reactivate(const Model<T>& model, const Tile<T>& tile, Index block,
                const TileActivations<T> kept) {
    preactivate(model, tile, block, kept.values);
    with_activation(model.activation, [kept, end = tile.count * block_size<T>](const auto sigma) {
        for (Index at = 0; at < end; at += block_size<T>)
            activate(sigma, load_row(kept.values + at), kept, at);
    });
}

} // namespace rhoflow::RHOFLOW_ISA
