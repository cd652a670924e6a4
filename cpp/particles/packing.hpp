// Converts between an array with a row for each particle, and the packed layout
// [block][column][lane].
//
// The spare lanes of the last block get copies of the last particle.
#pragma once

#include "parallel/team.hpp"
#include "simd/dispatch.hpp"

namespace rhoflow {

// Packs one block from `array`, which is (used, columns).
template <class T>
void pack_block(const T* array, Index used, Index columns, Index block_size, T* packed) {
    kernels<T>().transpose(used, columns, array, columns, packed, block_size);
    if (used == block_size) return;
    for (T* column = packed; column < packed + columns * block_size; column += block_size)
        std::fill(column + used, column + block_size, column[used - 1]);
}

// Writes the first `used` lanes of one block to `array`, which is (used, columns).
template <class T>
void unpack_block(const T* packed, Index used, Index columns, Index block_size, T* array) {
    if (columns == 1) {
        std::copy_n(packed, used, array);
    } else {
        kernels<T>().transpose(columns, used, packed, block_size, array, columns);
    }
}

// Calls body(the offset of its entries, how many particles it has) for each block of an array, in
// parallel. The offset is the same in both layouts.
template <class Body>
void for_each_block_of(Index count, Index columns, Index block_size, Body body) {
    parallel_for(ceil_divide(count, block_size), double(columns * block_size), [&](Range own) {
        for (Index block = own.begin; block < own.end; ++block)
            body(block * block_size * columns, std::min(block_size, count - block * block_size));
    });
}

// Packs an array that is (count, columns). `packed` needs room for whole blocks.
template <class T> void pack_particles(const T* array, Index count, Index columns, T* packed) {
    const Index block_size = kernels<T>().block_size;
    for_each_block_of(count, columns, block_size, [&](Index at, Index used) {
        pack_block(array + at, used, columns, block_size, packed + at);
    });
}

// The inverse of `pack_particles`.
template <class T> void unpack_particles(const T* packed, Index count, Index columns, T* array) {
    const Index block_size = kernels<T>().block_size;
    for_each_block_of(count, columns, block_size, [&](Index at, Index used) {
        unpack_block(packed + at, used, columns, block_size, array + at);
    });
}

} // namespace rhoflow
