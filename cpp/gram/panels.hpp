// Lays samples out as panels, [block of samples][depth][lane]; see simd/gram_kernels.hpp.
#pragma once

#include "parallel/buffer.hpp"
#include "parallel/matrix.hpp"
#include "simd/dispatch.hpp"

namespace rhoflow {

// Returns a panel of `count` samples, whose row k holds entry(sample, k). Spare lanes are 0.
template <class T, class Entry> Buffer<T> panel_of(Index count, Index depth, Entry entry) {
    const Index block = kernels<T>().block_size;
    Buffer<T> panel(round_up(count, block) * depth);
    parallel_for(ceil_divide(count, block), double(4 * depth * block), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b)
            for (Index lane = 0, sample = b * block; lane < block; ++lane, ++sample)
                for (Index k = 0; k < depth; ++k)
                    panel[(b * depth + k) * block + lane] =
                        sample < count ? T(entry(sample, k)) : 0;
    });
    return panel;
}

// Returns a panel of the samples that are the rows of x. Its `depth` is the number of x's columns,
// or one more, in which case the last row holds the 1 that multiplies a bias.
template <class T> Buffer<T> panel_of(Matrix<T> x, Index depth) {
    const Index block = kernels<T>().block_size, size = depth * block;
    Buffer<T> panel(ceil_divide(x.rows, block) * size);
    parallel_for(ceil_divide(x.rows, block), double(size), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b) {
            const Index used = std::min(block, x.rows - b * block);
            if (used < block) std::fill_n(&panel[b * size], size, T(0));
            kernels<T>().transpose(used, x.columns, x.data + b * block * x.columns, x.columns,
                                   &panel[b * size], block);
            if (depth > x.columns) std::fill_n(&panel[(b + 1) * size - block], used, T(1));
        }
    });
    return panel;
}

} // namespace rhoflow
