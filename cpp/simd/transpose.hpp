// Between rows of an array and lanes of a block.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// A square of vectors. Each round rotates the bits of (row, lane).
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

// to[column][row] = from[row][column]. The last squares overlap the ones before them.
template <class T>
__attribute__((noinline)) void transpose(Index rows, Index columns, const T* from,
                                         Index from_stride, T* to, Index to_stride) {
    constexpr Index L = lanes<T>;
    if (rows < L || columns < L) {
        for (Index i = 0; i < lesser(rows, columns); ++i)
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
            const Index i = lesser(row, rows - L), j = lesser(column, columns - L);
            transpose_square(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                             to_stride);
        }
}

} // namespace rhoflow::RHOFLOW_ISA
