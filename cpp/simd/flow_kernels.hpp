// The table of kernels for a flow's implicit steps and its kinks. Data only; see kernels.hpp.
//
// Everything here is in double. A *panel* is a matrix that is one block wide, [row][lane].
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// A run of samples that lie along the lanes, a block of them to a panel. Spare lanes are zero in
// all the arrays but x. Below, n is the number of samples in the whole data set.
struct SamplePanels {
    Index count; // of panels
    Index outputs, inputs;
    const double* x;         // [panel][input][lane]
    const double* residuals; // u / (alpha n), [panel][output][lane]
    // Each sample's Cholesky factor L, with L L' = (d2loss/df2) / n, as
    // [panel][column][output][lane].
    const double* curvature_roots;
    // The particles' mean of sigma*, laid out as the residuals are. It is null unless the masses
    // move.
    const double* mean_unit;
};

// One particle, for `unit_derivatives`. Its *coordinates* are a, then w and b if either moves, and
// then the logarithm of its mass if that moves. The linear system has its own *variables*.
struct ParticleView {
    Activation<double> activation;
    const double* theta;  // its parameters (a, w, b), side by side
    const double* slopes; // [panel][lane], to use in place of the activation's own; or null
    bool inner;           // whether w or b moves
    Index coordinates, variables;
    const double* map; // takes a gradient from the one to the other, (variables, coordinates)
};

// Where `unit_derivatives` puts its results. Gradients and Hessians of sigma are in (w, b).
struct UnitDerivatives {
    // L' grad sigma* is written here, with a row for each variable. Each panel of samples gives one
    // panel for each column of L, and these lie `panel_stride` apart.
    double* gradients;
    Index panel_stride;
    // Sums over the samples are added to these. The last two are used only if w or b moves.
    double* outer_force;   // u sigma, (outputs)
    double* mixed;         // u grad sigma, (outputs, inputs)
    double* inner_hessian; // (u . a) Hess sigma, (inputs, inputs), in the lower triangle
};

// What bounds a block's pre-activations over one step of a flow, for `scan_kinks`.
struct KinkScan {
    const double* x; // all the samples, [sample][x_stride]
    Index x_stride, inputs;
    const double* x_lengths; // |x| for each sample
    const double *from, *to; // the inner weights at both ends of the step, [input][lane]
    const double* margins;   // how far those may stray from the line between the ends, [lane]
};

// How a product reads its matrix of scalars.
enum class Operand {
    as_stored, // entry (row, k) lies at [row * stride + k]
    transposed // entry (row, k) lies at [k * stride + row]
};

struct FlowKernels {
    // Writes out = keep * out + S panel, for the matrix S of `scalars`, which is (rows, depth).
    // With keep = 0, `out` is not read.
    void (*multiply)(Operand, Index rows, const double* scalars, Index stride, Index depth,
                     const double* panel, double keep, double* out);

    // The next three serve the LU factorisation of dense/lu.hpp, in which U has ones on its
    // diagonal. A *square* is a block's worth of a panel's rows.

    // Factors in place, without pivoting, a panel's `rows` rows from its square on the diagonal
    // down.
    void (*factor_panel)(Index rows, double* panel);
    // Replaces the square `rows` by L^-1 times it, where L is the lower triangle of a factored
    // square.
    void (*divide_by_lower)(const double* square, double* rows);
    // Replaces `vector` by the x for which U' L' x = vector. The factored matrix is (size, size).
    void (*solve_transposed)(Index size, const double* panels, double* vector);

    // Works out one particle's first and second derivatives on a run of samples. Scratch: (inputs +
    // 4) * samples.count + coordinates rows of a panel.
    void (*unit_derivatives)(const SamplePanels& samples, const ParticleView& particle,
                             double* scratch, const UnitDerivatives& out);

    // For one block and a range of samples, writes `suspects`, [sample][knot]. A lane's bit is set
    // if its pre-activation may pass, during the step, to the side of the kink that its gate does
    // not stand for. Scratch: two rows of a panel for each sample.
    void (*scan_kinks)(const KinkScan& scan, const Gates& gates, Index block, Range samples,
                       double* scratch, GateBits* suspects);
};

} // namespace rhoflow
