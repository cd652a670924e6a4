// Products with a Krylov method's basis, which is a matrix of a few long rows.
//
// BLAS could do these, but its idle threads would spin and hold the cores that the core's threads
// need.
#pragma once

#include "parallel/matrix.hpp"
#include "parallel/team.hpp"

namespace rhoflow {

// Writes out[k] = rows[k] . vector.
inline void row_dots(Matrix<double> rows, const double* vector, double* out) {
    parallel_for(rows.rows, double(rows.columns), [&](Range own) {
        for (Index k = own.begin; k < own.end; ++k)
            out[k] = dot(rows.data + k * rows.columns, vector, rows.columns);
    });
}

// Writes out = the sum over k of weights[k] rows[k].
inline void combine_rows(Matrix<double> rows, const double* weights, double* out) {
    constexpr Index run = 1024; // columns, whose sums stay in the cache from row to row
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
