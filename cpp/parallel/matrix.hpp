// A read-only view of a plain matrix, and a dot product.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

template <class T> struct Matrix {
    const T* data; // row after row, with no gaps
    Index rows, columns;
};

// Returns the dot product of two vectors. The eight separate sums let a compiler vectorise the loop
// without reordering any addition, so the result is the same on every instruction set.
inline double dot(const double* left, const double* right, Index count) {
    double sums[8] = {};
    Index at = 0;
    for (; at + 8 <= count; at += 8)
        for (int i = 0; i < 8; ++i) sums[i] += left[at + i] * right[at + i];
    double total =
        ((sums[0] + sums[2]) + (sums[4] + sums[6])) + ((sums[1] + sums[3]) + (sums[5] + sums[7]));
    for (; at < count; ++at) total += left[at] * right[at];
    return total;
}

} // namespace rhoflow
