// The step of Jordan, Kinderlehrer and Otto (JKO) on a line, in quantile coordinates.
//
// The density is a chain of cells, each with a fixed mass m, whose edges X move. In those
// coordinates the Wasserstein distance W2 is Euclidean, and a step of size h from the edges X0
// minimises
//
//     sum over edges of mu ((X - X0)^2 / 2h + V(X))  -  tau sum over cells of m log(width).
//
// Here mu is half the mass of the two cells beside the edge, and tau is the temperature. The
// Hessian is tridiagonal. Cells are split and merged to stay about as wide as the grid's, so that
// tails and barriers are resolved however little mass they have.
#pragma once

#include <span>
#include <vector>

#include "simd/kernels.hpp"

namespace rhoflow {

class QuantileFlow {
  public:
    // Lengths are in units of the grid's cells. There is one more edge than there are masses, which
    // sum to 1.
    struct Chain {
        std::vector<double> edges, masses;
    };

    // Starts from these masses in the grid's cells.
    explicit QuantileFlow(std::span<const double> masses);

    // Takes a step from `committed`, and leaves the result in `trial`. `potential` holds h V at the
    // centres of the grid's cells, and `temperature` is h tau. A second attempt starts its search
    // from the first one's answer. Returns false if Newton's method fails, or if h V'' comes near
    // to -1, since a minimum in these coordinates then need not be the lowest.
    bool attempt(std::span<const double> potential, double temperature);
    // Makes the trial the committed chain, and merges its narrow cells.
    void commit();
    // Forgets the trial, so that the next attempt starts its search from `committed`.
    void discard() { source_ = committed, trial = committed; }
    Index cells() const { return cells_; }

    // Returns the trial's mass in each cell of the grid.
    std::vector<double> on_grid() const;

    Chain committed, trial;
    Index iterations = 0; // of Newton's method, so far

  private:
    bool solve(const std::vector<double>& slopes, double temperature, double tolerance);
    bool split();

    const Index cells_; // of the grid
    Chain source_;      // the committed chain, with its cells split as the trial's are
};

} // namespace rhoflow
