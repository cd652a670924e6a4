// The noise that a step of SGD puts on the samples of its batch: dropout and label noise.
#pragma once

#include <algorithm>
#include <limits>

#include "simd/dispatch.hpp"

namespace rhoflow {

struct SampleNoise {
    const SgdStep* step = nullptr; // whose seed and number decide the noise
    double dropout = 0;            // the probability that a sample drops a unit
    double label_noise = 0;        // the standard deviation of the noise on each target
};

// Writes a tile's targets with their noise to `noisy`, and points the tile at those. The noise
// depends on a sample's place in its batch, which for the tile's first is `first_place`.
template <class T>
void add_label_noise(const SampleNoise& noise, Index first_place, Index outputs, Tile<T>& tile,
                     T* noisy) {
    constexpr Index largest_block = 2 * 64 / sizeof(T); // two of the widest vectors
    alignas(64) T normals[4 * largest_block];           // [output of a quartet][sample]
    const Kernels<T>& simd = kernels<T>();
    for (Index first = 0; first < tile.count; first += simd.block_size)
        for (Index output = 0; output < outputs; ++output) {
            if (output % 4 == 0)
                simd.normal_quartets(noise.step->seed, Stream::label_noise, noise.step->number,
                                     std::uint32_t(output / 4), std::uint32_t(first_place + first),
                                     std::numeric_limits<std::uint32_t>::max(), normals);
            const T* own = normals + output % 4 * simd.block_size;
            const Index at = output * tile.stride + first;
            for (Index s = 0; s < std::min(simd.block_size, tile.count - first); ++s)
                noisy[at + s] = tile.y[at + s] + T(noise.label_noise) * own[s];
        }
    tile.y = noisy;
}

} // namespace rhoflow
