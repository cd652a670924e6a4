// What the rest of the core sees of the SIMD code for natural gradients. Data only.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// A becomes scale A - first first' - second second', and is then multiplied by two vectors. Rows
// and vectors are `stride` long, with zeros at the end. A is symmetric, so a row is kept only to
// the end of its square on the diagonal. It writes its own entry of each product, and for its
// mirror image adds to the entries of `mirrored` before that square.
inline constexpr Index diagonal_square = 8;
struct InverseUpdate {
    double* matrix;
    Index stride;
    double scale;
    const double *first, *second, *vectors[2];
    double *products[2], *mirrored[2];
};

struct NaturalKernels {
    void (*update_inverse)(const InverseUpdate&, Range rows);
    // For samples x, (count, depth), and a block of sources y = x . weights, adds to the rows of
    // `sums`: x phi(y) for each input, and then log cosh y and phi(y)^2. phi is tanh, or if
    // `linear` is y itself. Scratch: `count` rows of a block, which must be under 1000.
    void (*add_sources)(const double* x, Index count, Index depth, const double* weights,
                        bool linear, double* scratch, double* sums);
};

} // namespace rhoflow
