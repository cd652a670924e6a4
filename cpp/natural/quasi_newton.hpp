// L-BFGS steps on a network's loss, preconditioned by a factored Fisher matrix.
//
// With S = (N / alpha^2) G the scaled Fisher matrix, the caller gives the Cholesky factor of S +
// damping I = L L'. The steps are taken in the whitened coordinates L' sqrt(mass) theta, in which
// that matrix is the identity. So the first step is the natural step, and each later one learns
// something of what the matrix has missed, for the cost of one gradient.
#pragma once

#include "parallel/matrix.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

struct QuasiNewton {
    Matrix<double> factor;      // L', in the upper triangle; it has width * columns.size() rows
    std::vector<Index> columns; // the columns of theta that move, in increasing order
    Index most_steps;
    double enough; // the steps stop once the loss is this low
};

// Takes the steps from `theta` (width, parameters), which must hold the cloud's particles, and
// replaces it by particles whose loss is no higher. Returns the agreement of Levenberg and
// Marquardt's method: the fall in the loss on the first step, over the fall that the matrix
// predicted. A negative ratio is returned as 0.
double descend_by_quasi_newton(const QuasiNewton& method, const Cloud<double>& cloud,
                               const ActivationTable<double>& activation, const Data& data,
                               double* theta);

} // namespace rhoflow
