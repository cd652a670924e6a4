// Products with a few long rows, for Krylov methods. BLAS would do, but for its idle threads.
#pragma once

#include "gram/patches.hpp"

namespace rhoflow {

// out[k] = rows[k] . vector
inline void row_dots(Matrix<double> rows, const double* vector, double* out) {
    parallel_for(rows.rows, double(rows.columns), [&](Range own) {
        for (Index k = own.begin; k < own.end; ++k) {
            const double* row = rows.data + k * rows.columns;
            double sums[16] = {};
            Index at = 0;
            for (; at + 16 <= rows.columns; at += 16)
                for (int i = 0; i < 16; ++i) sums[i] += row[at + i] * vector[at + i];
            for (; at < rows.columns; ++at) sums[0] += row[at] * vector[at];
            out[k] = std::accumulate(sums, sums + 16, 0.0);
        }
    });
}

// out = sum over k of weights[k] rows[k]
inline void combine_rows(Matrix<double> rows, const double* weights, double* out) {
    constexpr Index run = 1024;
    parallel_for(ceil_divide(rows.columns, run), double(rows.rows * run), [&](Range own) {
        for (Index first = own.begin * run; first < own.end * run; first += run) {
            const Index count = std::min(run, rows.columns - first);
            double* __restrict sums = out + first;
            std::fill_n(sums, count, 0.0);
            for (Index k = 0; k < rows.rows; ++k) {
                const double *row = rows.data + k * rows.columns + first, weight = weights[k];
                for (Index at = 0; at < count; ++at) sums[at] += weight * row[at];
            }
        }
    });
}

} // namespace rhoflow
