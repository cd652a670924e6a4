// What the rest of the core sees of the SIMD code for kernel matrices. Data only, as in
// kernels.hpp.
//
// Here samples lie along the lanes. A panel is [block of samples][depth][lane], and a patch of a
// matrix is a panel whose depth is its rows.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// What to do with a patch and the entries of a matrix that it covers.
// `stream` assigns to entries that will not be read soon.
enum class Merge { assign, stream, add, scale, read };

template <class T> struct Window {
    T* corner;
    Index rows, columns, stride;
};

// A run of a finite network's particles: rows (a, w, b) of theta, and the roots of their masses.
template <class T> struct Units {
    const T* theta;
    const T* roots;
    const T* own_output; // a panel: 1 in row c of the lanes that are c modulo `outputs`
    Index count, outputs, inputs;
    Activation<T> activation;
};

// For Gaussian expectations of an activation that has no closed form; see quadrature.hpp.
inline constexpr Index gauss_nodes = 16;
struct Quadrature {
    Activation<double> activation;
    const double *nodes, *weights; // Gauss-Legendre's, on [0, 1]
    const double* knots;           // ascending; between two, the activation is near a polynomial
    const double* knot_scales;     // how far from each it stays so: 0 at a kink
    Index knot_count;
    double reach; // in standard deviations
    Index degree; // of the Hermite series
};

enum class Dual { arc_cosine, erf, gelu, sin, radial, series };

// value E[sigma sigma'] + (dot x . z + constant) E[slope slope']
struct DualKernel {
    Dual form;
    double value, dot, constant;
    double leak;                     // arc_cosine
    double precision, variance, dim; // radial
    Quadrature quadrature;           // series
};

// The pre-activation at x is spread * N(0, 1), along the unit vector (gain x, offset).
template <class T> struct Inputs {
    Index dim;
    const T* x; // a panel
    const T *spread, *gain, *offset;
    // For a series, a panel of the coefficients of sigma and of its slope in turn; and the root of
    // the share of their mean squares that lies beyond those.
    const T *hermite, *tail;
};

template <class T> struct GramKernels {
    // See patch.hpp.
    void (*panel_product)(const T* rows, Index row_blocks, const T* columns, Index column_blocks,
                          Index panel_rows, Index depth, T* patch);
    void (*turn_over)(const T* patch, Index row_blocks, Index column_blocks, T* out);
    void (*merge)(Merge, T* patch, Index depth, Window<T>, T gain, T shift);
    void (*merge_floats)(Merge, T* patch, Index depth, Window<float>, T gain, T shift);
    void (*apply)(const T* patch, Index depth, Index column_blocks, const T* vectors, Index count,
                  Index stride, T* sums);
    void (*features)(const Units<T>&, bool slopes, const T* samples, T* scratch, T* plain,
                     T* weighted, Index blocks);

    // See dual.hpp and quadrature.hpp.
    void (*dual_patch)(const DualKernel&, const Inputs<T>& rows, Range row_blocks,
                       const Inputs<T>& columns, Range column_blocks, T* patch);
    void (*hermite_block)(const Quadrature&, const double* roots, const double* spreads,
                          double* coefficients, double* tails);
};

} // namespace rhoflow
