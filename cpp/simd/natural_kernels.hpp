// The table of kernels for natural gradients. Data only; see kernels.hpp.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// A symmetric matrix's rows are stored only up to the end of their square, of this side, on the
// diagonal.
inline constexpr Index diagonal_square = 8;

// An update of the running inverse A of a Fisher matrix, and two products with the new A:
//
//     A = scale A - first first' - second second',   A vectors[k] = products[k] + mirrored[k].
//
// The matrix's rows and all the vectors are `stride` long, and padded with zeros.
struct InverseUpdate {
    double* matrix;
    Index stride;
    double scale;
    const double *first, *second, *vectors[2];
    // A row writes its own entry of `products`, from its stored entries. Those left of its square
    // also stand for their mirror images, whose terms it adds to `mirrored`.
    double *products[2], *mirrored[2];
};

struct NaturalKernels {
    // Carries out the update and its products for these rows of the matrix.
    void (*update_inverse)(const InverseUpdate&, Range rows);

    // Adds up the moments that ICA needs, for samples x, (count, depth), and a block of sources y =
    // x . weights, where `weights` is [depth][lane]. To the block rows of `sums` it adds x phi(y)
    // for each input, and then log cosh y and phi(y)^2, with phi = tanh. If `linear`, phi(y) is y
    // itself and the last two rows are left alone. `count` must be under 1000. Scratch: `count`
    // block rows.
    void (*add_sources)(const double* x, Index count, Index depth, const double* weights,
                        bool linear, double* scratch, double* sums);
};

} // namespace rhoflow
