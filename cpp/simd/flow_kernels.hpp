// What the rest of the core sees of the SIMD code for implicit steps and for kinks. Data only.
//
// All of it is in double. A panel is a matrix that is one block wide, [row][lane].
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// A run of samples that lie along the lanes, as panels. Spare lanes are zero in all but x.
struct SamplePanels {
    Index count, outputs, inputs;
    const double* x;               // [panel][input][lane]
    const double* residuals;       // u / (alpha n), [panel][output][lane]
    const double* curvature_roots; // L with L L' = (d2loss/df2) / n, [panel][column][output][lane]
    const double* mean_unit; // the particles' mean of sigma*, like residuals; null if masses stay
};

// One particle. Its coordinates are a, then the inner weights if they move, then the logarithm of
// its mass if that does.
struct ParticleView {
    Activation<double> activation;
    const double* theta;
    const double* slopes; // [panel][lane], in place of the activation's own; or null
    bool inner;
    Index coordinates, variables;
    const double* map; // from coordinates to the variables of the linear system, by rows
};

// Where the particle's derivatives go.
struct UnitDerivatives {
    // L' grad sigma* in the variables. Each panel of samples gives one panel for each column of L.
    double* gradients;
    Index panel_stride;
    // These are added to, with sums over the samples:
    double* outer_force;   // u sigma, (outputs)
    double* mixed;         // u grad sigma, (outputs, inputs)
    double* inner_hessian; // (u . a) Hess sigma, (inputs, inputs), in the lower triangle
};

// A block's pre-activations over a step.
struct KinkScan {
    const double* x; // (samples, inputs), `x_stride` apart
    Index x_stride, inputs;
    const double* x_lengths;
    const double *from, *to; // the inner weights at both ends, [input][lane]
    const double* margins;   // how far those may stray from the line between the ends, [lane]
};

// How a product reads its matrix of scalars.
enum class Operand { as_stored, transposed };

struct FlowKernels {
    // out = keep * out + S panel, for S with `rows` rows of length `depth`. Entry (row, k) of S
    // lies at [row * stride + k], or with `transposed` at [k * stride + row].
    void (*multiply)(Operand, Index rows, const double* scalars, Index stride, Index depth,
                     const double* panel, double keep, double* out);

    // The pieces of an LU factorisation in which U has ones on its diagonal; see dense/lu.hpp.
    void (*factor_panel)(Index rows, double* panel);
    void (*divide_by_lower)(const double* square, double* rows);
    void (*solve_transposed)(Index size, const double* panels, double* vector);

    // Scratch: (inputs + 4) * samples.count + coordinates rows of a panel.
    void (*unit_derivatives)(const SamplePanels& samples, const ParticleView& unit, double* scratch,
                             const UnitDerivatives& out);

    // Sets the bit of each gate that may be on the wrong side of its kink during the step, for
    // these samples of a block. Scratch: two rows of a block for each.
    void (*scan_kinks)(const KinkScan& scan, const Gates& gates, Index block, Range samples,
                       double* scratch, GateBits* suspects);
};

} // namespace rhoflow
