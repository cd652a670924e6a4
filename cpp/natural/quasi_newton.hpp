// L-BFGS steps that begin from a factorised Fisher matrix, S + damping = L L'. They run in the
// coordinates L' sqrt(mass) theta, where that matrix is the identity. So the first is the natural
// step, and the others learn what the matrix has missed for a gradient each.
#pragma once

#include "parallel/matrix.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

struct QuasiNewton {
    Matrix<double> factor;      // L', in its upper triangle
    std::vector<Index> columns; // of theta, that move
    Index most_steps;
    double enough; // a loss at which to stop
};

// `theta`, (width, rows), comes in as the cloud's. It goes out no worse. Returns the natural
// step's gain over what the matrix foretold, or 0 if that is more.
double descend_by_quasi_newton(const QuasiNewton& method, const Cloud<double>& cloud,
                               const ActivationTable<double>& activation, const Data& data,
                               double* theta);

} // namespace rhoflow
