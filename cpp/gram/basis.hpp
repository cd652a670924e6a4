// Products with a few long rows, for Krylov methods. BLAS would do, but for its idle threads.
#pragma once

#include "parallel/matrix.hpp"
#include "parallel/team.hpp"

namespace rhoflow {

// out[k] = rows[k] . vector
inline void row_dots(Matrix<double> rows, const double* vector, double* out) {
    parallel_for(rows.rows, double(rows.columns), [&](Range own) {
        for (Index k = own.begin; k < own.end; ++k)
            out[k] = dot(rows.data + k * rows.columns, vector, rows.columns);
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
