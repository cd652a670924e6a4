// The factorisation A = L U without pivoting. It is meant for a square matrix that is, or is near
// to, a symmetric one with its rows rescaled. The signs of the pivots are then those of the
// eigenvalues.
//
// LAPACK is not used, because its results depend on the number of threads, and its threads would
// compete with ours for the cores.
#pragma once

#include <cmath>

#include "dense/panels.hpp"

namespace rhoflow {

// Replaces the matrix by its factors. Returns the number of negative pivots, or -1 if a pivot is 0
// or not finite.
inline Index factor_lu(Panels& matrix) {
    // A later panel is updated by this many factored panels at once, while it stays in the cache.
    constexpr Index run = 8;
    constexpr Index widest_panel = 16; // two AVX-512 vectors of doubles
    const Index width = matrix.width, size = matrix.rows;
    const FlowKernels& simd = flow_kernels();
    // Applies the elimination steps of the panels `factored` to a later panel.
    const auto eliminate = [&](Range factored, Index panel) {
        alignas(64) double negated[widest_panel * widest_panel];
        for (Index k = factored.begin; k < factored.end; ++k) {
            double* upper = matrix.row(panel, k * width);
            simd.divide_by_lower(matrix.row(k, k * width), upper);
            for (Index i = 0; i < width * width; ++i) negated[i] = -upper[i];
            const Index below = (k + 1) * width;
            simd.multiply(Operand::as_stored, size - below, matrix.row(k, below), width, width,
                          negated, 1, matrix.row(panel, below));
        }
    };
    for (Index first = 0; first < matrix.count; first += run) {
        const Index end = std::min(first + run, matrix.count), rows = size - first * width;
        for (Index panel = first; panel < end; ++panel) {
            eliminate({first, panel}, panel);
            simd.factor_panel(size - panel * width, matrix.row(panel, panel * width));
        }
        poll_interrupt();
        matrix.for_each_panel({end, matrix.count}, double(2 * run * rows * width),
                              Panels::Sharing::all_threads,
                              [&](Index panel) { eliminate({first, end}, panel); });
    }
    Index negative = 0;
    for (Index i = 0; i < size; ++i) {
        if (!std::isfinite(1 / matrix(i, i)) || !std::isfinite(matrix(i, i))) return -1;
        if (matrix(i, i) < 0) ++negative;
    }
    return negative;
}

// Replaces `vector` by the x for which A' x = vector, given the factors of A.
inline void solve_transposed(const Panels& factors, double* vector) {
    flow_kernels().solve_transposed(factors.rows, factors.row(0, 0), vector);
}

// Replaces a small matrix (size, size), stored by rows, by its inverse, using Gauss-Jordan
// elimination without pivoting. Returns the number of negative pivots, or -1 if one is 0 or NaN.
inline Index invert(Index size, double* matrix) {
    Index negative = 0;
    for (Index j = 0; j < size; ++j) {
        double* pivot_row = matrix + j * size;
        const double inverse = 1 / std::exchange(pivot_row[j], 1.0);
        if (!std::isfinite(inverse)) return -1;
        if (inverse < 0) ++negative;
        for (Index k = 0; k < size; ++k) pivot_row[k] *= inverse;
        for (Index i = 0; i < size; ++i) {
            if (i == j) continue;
            const double gain = std::exchange(matrix[i * size + j], 0.0);
            for (Index k = 0; k < size; ++k) matrix[i * size + k] -= gain * pivot_row[k];
        }
    }
    return negative;
}

} // namespace rhoflow
