// Between arrays (count, rows) and [block][row][lane], where spare lanes copy the last particle.
#pragma once

#include "parallel/team.hpp"
#include "simd/dispatch.hpp"

namespace rhoflow {

template <class T> void pack_block(const T* array, Index used, Index rows, Index block, T* packed) {
    kernels<T>().transpose(used, rows, array, rows, packed, block);
    for (T* row = packed; used < block && row < packed + rows * block; row += block)
        std::fill(row + used, row + block, row[used - 1]);
}

template <class T>
void unpack_block(const T* packed, Index used, Index rows, Index block, T* array) {
    if (rows == 1) return void(std::copy_n(packed, used, array));
    kernels<T>().transpose(rows, used, packed, block, array, rows);
}

template <class T> void pack_particles(const T* array, Index count, Index rows, T* packed) {
    const Index block = kernels<T>().block_size;
    parallel_for(ceil_divide(count, block), double(rows * block), [&](Range own) {
        for (Index first = own.begin * block; first < own.end * block; first += block)
            pack_block(array + first * rows, std::min(block, count - first), rows, block,
                       packed + first * rows);
    });
}

template <class T> void unpack_particles(const T* packed, Index count, Index rows, T* array) {
    const Index block = kernels<T>().block_size;
    parallel_for(ceil_divide(count, block), double(rows * block), [&](Range own) {
        for (Index first = own.begin * block; first < own.end * block; first += block)
            unpack_block(packed + first * rows, std::min(block, count - first), rows, block,
                         array + first * rows);
    });
}

} // namespace rhoflow
