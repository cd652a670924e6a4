// The table of kernels for densities on grids. Data only; see kernels.hpp.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// The Fokker-Planck operator A, as rates of jumps between neighbouring cells.
//
// A grid's arrays are stored as rows along its last axis, `stride` apart. Each row has room for a
// ghost cell at both ends, which repeats the cell at the other end. Every axis wraps round, and a
// wall is a face whose rates are 0.
struct Stencil {
    Index dim;
    Index shape[3]; // the axes that a grid lacks come first, with one cell
    Index stride;
    // For each axis, and through each cell's upper face: the rate of jumps up, and of jumps back
    // down.
    const double *up[3], *down[3];
};

// One term of a series in A, applied to a density. A pass works out, in this order,
//
//     new change = keep * change + gain * A now,
//     next = now + new change,
//     sum += before * change + after * new change, unless `sum` is null,
//
// and then stores the new change in place of the old.
struct StencilPass {
    const double* now;
    double *next, *change, *sum;
    double keep, gain, before, after;
};

struct GridKernels {
    // For `count` faces, over which the potential rises by `rises`, adds `weight` times the rates
    // of jumps to `up` and `down`. It works on whole vectors. stencil.hpp gives the formula.
    void (*add_rates)(const double* rises, Index count, double temperature, double weight,
                      double* up, double* down);

    // Makes a pass over these rows of the grid, and fills in their ghost cells in `next`.
    void (*pass)(const Stencil&, const StencilPass&, Range rows);

    // Writes out[i] = log of the sum over j in `sources` of exp(in[j] - (i - j)^2 / (2 variance)),
    // for i < count. Each entry is a vector, whose lanes are neighbouring lines of the grid.
    void (*soft_c_transform)(const double* in, Range sources, Index count, double variance,
                             double* out);

    // Writes exp(in) for `count` numbers, rounded up to whole vectors.
    void (*exponentials)(const double* in, Index count, double* out);
};

} // namespace rhoflow
