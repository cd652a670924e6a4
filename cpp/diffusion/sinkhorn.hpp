// Optimal transport between densities on a grid, through Sinkhorn's divergence
//
//     S(p, q) = OT(p, q) - (OT(p, p) + OT(q, q)) / 2,
//
// OT is the least cost of transport for the cost |x - y|^2 / 2, with an entropy term of weight eps.
// The transport plan of OT alone blurs a density by the variance eps. In S that blur cancels: S is
// 0 at p = q, and equals W2^2 / 2 + O(eps^2). Here eps is 0.6 times the square of a cell's width,
// the least at which sums over cells still behave as integrals. So the error falls as the fourth
// power of the spacing, and a displacement may be far smaller than a cell.
//
// The plan from p to q is a(x) K(x, y) b(y), where K is the Gaussian kernel of variance eps. The
// plan from p to itself is d(x) K(x, y) d(y). The scalings a, b and d are stored as logarithms.
#pragma once

#include "diffusion/grid.hpp"

namespace rhoflow {

class Sinkhorn {
  public:
    // Whether an iteration starts afresh, or from the last solution.
    enum class Start { cold, warm };

    explicit Sinkhorn(const Grid& grid);

    // Every array has one entry for each cell, and masses sum to 1. Both functions return their
    // residual in the L1 norm, which is below `tolerance` unless the iterations ran out.

    // Writes to `out` the p that minimises S(p, masses) + potential . p + temperature p . log p,
    // which is one JKO step.
    double proximal(const double* masses, const double* potential, double temperature,
                    double tolerance, Start start, double* out);

    // Sets `divergence` to S(from, to), and writes a potential whose gradient is the displacement
    // that carries `from` to `to`.
    double transport(const double* from, const double* to, double tolerance, double& divergence,
                     double* potential);

    const Grid grid;
    const double epsilon;
    Index iterations = 0; // so far

  private:
    // The two marginals p and q of a plan.
    struct Problem {
        const double* given;     // log p, or null if p is free
        const double* end;       // q
        const double* potential; // this and the temperature are the energy that a free p minimises
        double temperature;
    };

    void soft_c_transform(const Buffer<double>& in, double eps, Buffer<double>& out);
    double iterate(const Problem& problem, double eps, double tolerance, Index most);
    double solve(const Problem& problem, double tolerance, Start start);
    void scale_symmetrically(const Buffer<double>& log_masses, double eps, Buffer<double>& scaling,
                             int rounds);
    void set_logs(const double* masses, Buffer<double>& out) const;
    void exponentiate(const Buffer<double>& in, Buffer<double>& out) const;
    template <class Body> void for_each_cell(Body body) const;
    template <class Entry> double total(Entry entry) const;

    Buffer<double> a_, b_, d_;         // the logarithms of the scalings
    Buffer<double> source_, marginal_; // log q, and the current log p
    Buffer<double> blurred_, masses_;  // scratch for the results of K and of `exponentiate`
    Tasks<double> tasks_;
    // The largest variance of q along an axis, plus the temperature.
    double spread_ = 0;
};

} // namespace rhoflow
