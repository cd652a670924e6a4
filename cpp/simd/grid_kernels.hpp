// What the rest of the core sees of the SIMD code for densities on grids. Data only.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// A grid's arrays are rows along its last axis, `stride` apart, with room for a ghost cell at each
// end. Every axis wraps round; a wall is a face whose rates are 0.
struct Stencil {
    Index dim;
    Index shape[3]; // the axes that a grid lacks come first, with one cell
    Index stride;
    // For each axis, through each cell's upper face: the rate of jumps up, and of jumps back down.
    const double *up[3], *down[3];
};

// change = keep * change + gain * A now, and next = now + change. If there is a sum, it gains
// `before` times the old change and `after` times the new.
struct StencilPass {
    const double* now;
    double *next, *change, *sum;
    double keep, gain, before, after;
};

struct GridKernels {
    // See stencil.hpp.
    void (*add_rates)(const double* rises, Index count, double temperature, double weight,
                      double* up, double* down);
    void (*pass)(const Stencil&, const StencilPass&, Range rows);
    // See c_transform.hpp.
    void (*soft_c_transform)(const double* in, Range sources, Index count, double variance,
                             double* out);
    void (*exponentials)(const double* in, Index count, double* out);
};

} // namespace rhoflow
