// Transposes matrices, which moves numbers between the rows of an array and the lanes of a block.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Transposes a square whose side is one vector. Each round rotates by one place the bits of an
// entry's position (row, lane), so after log2(L) rounds the two have changed places.
template <class T>
RHOFLOW_INLINE void transpose_square(const T* from, Index from_stride, T* to, Index to_stride) {
    constexpr Index L = lanes<T>;
    Vector<T> rows[L], next[L];
    RHOFLOW_UNROLL
    for (Index i = 0; i < L; ++i) rows[i] = Vector<T>::load_unaligned(from + i * from_stride);
    RHOFLOW_UNROLL
    for (Index round = 1; round < L; round *= 2) {
        RHOFLOW_UNROLL
        for (Index i = 0; i < L / 2; ++i) {
            next[i] = every_other<0>(rows[2 * i], rows[2 * i + 1]);
            next[i + L / 2] = every_other<1>(rows[2 * i], rows[2 * i + 1]);
        }
        RHOFLOW_UNROLL
        for (Index i = 0; i < L; ++i) rows[i] = next[i];
    }
    RHOFLOW_UNROLL
    for (Index i = 0; i < L; ++i) rows[i].store_unaligned(to + i * to_stride);
}

// Writes to[column][row] = from[row][column]. Where a side is not a multiple of a vector, the last
// squares overlap the ones before them.
template <class T>
__attribute__((noinline)) void transpose(Index rows, Index columns, const T* from,
                                         Index from_stride, T* to, Index to_stride) {
    constexpr Index L = lanes<T>;
    if (rows < L || columns < L) {
        for (Index i = 0; i < min_index(rows, columns); ++i)
            if (rows < columns) {
                for (Index j = 0; j < columns; ++j)
                    to[j * to_stride + i] = from[i * from_stride + j];
            } else {
                for (Index j = 0; j < rows; ++j) to[i * to_stride + j] = from[j * from_stride + i];
            }
        return;
    }
    for (Index column = 0; column < columns; column += L)
        for (Index row = 0; row < rows; row += L) {
            const Index i = min_index(row, rows - L), j = min_index(column, columns - L);
            transpose_square(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                             to_stride);
        }
}

} // namespace rhoflow::RHOFLOW_ISA
