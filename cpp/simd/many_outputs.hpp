// The forward stage of the tile kernel (tile.hpp), for a network with many outputs.
//
// predict.hpp keeps a whole vector of sums for each sample and output, and with many outputs those
// outgrow the cache. Here a block's activations are transposed instead, a *panel* of B samples at a
// time. The samples then lie along the lanes, and the outer layer is a matrix product:
//
//     f[output][sample] += sum over its particles i of (alpha m a)[output][i] sigma[i][sample]
#pragma once

#include "simd/multiply.hpp"
#include "simd/transpose.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Adds a block's share of the predictions to `sums`, [panel][output][lane], or assigns it. `values`
// are its activations, and `scaled_a` is room for a block row for each output.
template <class T>
void multiply_outer_layer(const Model<T>& model, Index samples, Index block, const T* values,
                          Write write, T* scaled_a, T* sums) {
    constexpr Index B = block_size<T>, L = lanes<T>;
    const T *a = block_of(model, block), *masses = model.scaled_masses + block * B;
    for (Index at = 0; at < model.outputs * B; at += L)
        store(scaled_a + at, load(a + at) * load(masses + at % B));

    const Index particles = min_index(B, model.width - block * B);
    alignas(vector_alignment) T panel[B * B]; // [particle][sample]
    for (Index first = 0; first < samples; first += B) {
        const Index count = min_index(B, samples - first);
        if (count < B)
            for (Index at = 0; at < B * B; at += L) store(panel + at, zero<T>());
        transpose(count, B, values + first * B, B, panel, B);
        multiply<Layout::by_rows>(model.outputs, scaled_a, B, particles, panel, keep_for<T>(write),
                                  sums + first * model.outputs, {.narrow = count <= L});
    }
}

template <class T>
void predict_many_outputs(const Stages<T>& stages, const Model<T>& model, const Tile<T>& tile,
                          Range blocks, TileActivations<T> kept, Index kept_step, T* scratch,
                          T* partial) {
    constexpr Index B = block_size<T>;
    T *scaled_a = scratch, *sums = scratch + model.outputs * B;
    for (Index block = blocks.begin; block < blocks.end; ++block) {
        stages.reactivate(model, tile, block, kept);
        multiply_outer_layer(model, tile.count, block, kept.values,
                             block == blocks.begin ? Write::assign : Write::add, scaled_a, sums);
        kept.values += kept_step, kept.slopes += kept_step;
    }
    for (Index output = 0; output < model.outputs; ++output)
        for (Index s = 0; s < tile.count; s += lanes<T>)
            store(partial + output * tile.stride + s,
                  load(sums + (s / B * model.outputs + output) * B + s % B));
}

} // namespace rhoflow::RHOFLOW_ISA
