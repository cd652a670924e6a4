// The JKO step on a line, in quantile coordinates.
//
// The density is a chain of cells, each with a fixed mass m, whose edges X move. There W2 is a
// plain distance, and a step minimises
//
//     sum over edges of mu ((X - X0)^2 / 2h + V(X))  -  tau sum over cells of m log(width),
//
// with mu half the mass on each side. Its Hessian is tridiagonal. Cells are split and merged to
// stay about as wide as the grid's, so that tails and barriers are followed however little mass
// they have.
#pragma once

#include <span>
#include <vector>

#include "simd/kernels.hpp"

namespace rhoflow {

class QuantileFlow {
  public:
    // Lengths are in cells of the grid, and the masses sum to 1.
    struct Chain {
        std::vector<double> edges, masses;
    };

    explicit QuantileFlow(std::span<const double> masses);

    // A trial step from the committed chain, for V at the grid's centres. Both it and the
    // temperature are times h. A second attempt starts from the first's answer. It fails if
    // Newton's method does, or if h V'' comes near to -1: a minimum in these coordinates need not
    // then be the lowest.
    bool attempt(std::span<const double> potential, double temperature);
    void commit();
    void discard() { source_ = committed, trial = committed; }
    Index cells() const { return cells_; }

    // The trial's mass in each cell of the grid.
    std::vector<double> on_grid() const;

    Chain committed, trial;
    Index iterations = 0;

  private:
    bool solve(const std::vector<double>& slopes, double temperature, double tolerance);
    bool split();

    const Index cells_;
    Chain source_; // the committed chain, cut as the trial is
};

} // namespace rhoflow
