// The table of kernels that build Gram matrices, such as the NTK. Data only; see kernels.hpp.
//
// Here samples, not particles, lie along the lanes. A *panel* holds `depth` numbers for each of
// some samples, as [block of samples][depth][lane]. A *patch* is a rectangle of a Gram matrix, some
// blocks high and wide. It is stored as a panel of its columns, whose depth is its number of rows.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// What to do with a patch and the entries of a matrix that it covers.
enum class Merge {
    assign, // matrix = patch
    stream, // the same, but past the caches, for entries that will not be read soon
    add,    // matrix += gain * patch
    scale,  // matrix *= gain * patch + shift, entry by entry
    read    // patch = matrix
};

// The entries of a matrix that a patch covers.
template <class T> struct Window {
    T* corner; // the top left one
    Index rows, columns;
    Index stride; // between the matrix's rows
};

// A run of a finite network's particles.
template <class T> struct Units {
    const T* theta;       // (count, outputs + inputs), not packed
    const T* root_masses; // (count)
    // A panel of depth `outputs`, with a 1 in row c of the lanes that are c modulo `outputs`. A
    // product with it gives each lane the entry of a for its own output.
    const T* own_output;
    Index count, outputs, inputs;
    Activation<T> activation;
};

// What multiplies a in a finite network's features: sigma' for the NTK, and sigma for the NNGP.
enum class InnerFactor { slope, value };

// The rule for Gaussian expectations of an activation that has no closed form; see quadrature.hpp.
inline constexpr Index gauss_nodes = 16;
struct Quadrature {
    Activation<double> activation;
    const double *nodes, *weights; // Gauss-Legendre's on [0, 1], `gauss_nodes` of each
    const double* knots;           // ascending; between two, the activation is near a polynomial
    const double* knot_scales;     // how far from each knot it stays so, which is 0 at a kink
    Index knot_count;
    double reach; // the integrals end this many standard deviations from the mean
    Index degree; // of the Hermite series
};

// How to compute the dual activation, E[sigma(u) sigma(v)] for jointly normal u and v. All but the
// last are the closed forms of dual_forms.hpp.
enum class Dual { arc_cosine, erf, gelu, sin, radial, series };

// An infinitely wide network's kernel. With u and v the pre-activations at x and at z,
//
//     K(x, z) = value E[sigma(u) sigma(v)] + (dot x . z + constant) E[sigma'(u) sigma'(v)].
struct DualKernel {
    Dual form;
    double value, dot, constant;
    double leak;                     // for arc_cosine: the slope on the left
    double precision, variance, dim; // for radial: 1 / scale^2, and w's variance and dimension
    Quadrature quadrature;           // for series
};

// Samples, with what a `DualKernel` needs of each. The pre-activation at x is std_dev * N(0, 1),
// and the correlation of two is the dot product of their unit vectors (gain x, offset).
template <class T> struct DualInputs {
    Index dim;
    const T* x;                       // a panel
    const T *std_dev, *gain, *offset; // one for each sample
    // For `Dual::series`: a panel of Hermite coefficients, whose rows alternate between sigma and
    // sigma'; and the root of the share of their mean squares that lies beyond the last degree.
    const T *hermite, *tail;
};

template <class T> struct GramKernels {
    // Writes the patch of dot products between the samples of two panels. It uses the first `depth`
    // of the panels' `panel_rows` rows.
    void (*panel_product)(const T* rows, Index row_blocks, const T* columns, Index column_blocks,
                          Index panel_rows, Index depth, T* patch);

    // Writes the transpose of a patch, as a patch.
    void (*transpose_patch)(const T* patch, Index row_blocks, Index column_blocks, T* out);

    // Merges a patch that has `depth` rows with a window of a matrix; see `Merge`.
    void (*merge)(Merge, T* patch, Index depth, Window<T>, T gain, T shift);
    void (*merge_floats)(Merge, T* patch, Index depth, Window<float>, T gain, T shift);

    // Multiplies `count` row vectors, `stride` apart, by a patch that has `depth` rows. The
    // products are added to `sums`, a panel of depth `count`.
    void (*apply)(const T* patch, Index depth, Index column_blocks, const T* vectors, Index count,
                  Index stride, T* sums);

    // Writes the units' features on one block of a panel of samples, with a row for each unit.
    // `plain` gets sqrt(mass) sigma. `weighted` gets sqrt(mass) a times the inner factor, with a
    // lane for each sample and output, in `blocks` blocks. Either may be null. Scratch: as large as
    // `plain`.
    void (*features)(const Units<T>&, InnerFactor, const T* samples, T* scratch, T* plain,
                     T* weighted, Index blocks);

    // Writes the patch of an infinitely wide network's kernel between these blocks of samples.
    void (*dual_patch)(const DualKernel&, const DualInputs<T>& rows, Range row_blocks,
                       const DualInputs<T>& columns, Range column_blocks, T* patch);

    // Writes `DualInputs::hermite` and `tail` for one block of standard deviations. `roots` holds
    // sqrt(k / (k + 1)) and 1 / sqrt(k + 1) for each degree k, for the polynomials' recurrence.
    void (*hermite_block)(const Quadrature&, const double* roots, const double* std_devs,
                          double* coefficients, double* tails);
};

} // namespace rhoflow
