// Optimal transport between densities on a grid, through Sinkhorn's divergence
//
//     S(p, q) = OT(p, q) - (OT(p, p) + OT(q, q)) / 2,
//
// where OT is the cost of |x - y|^2 / 2 with an entropy of weight eps. The plan of OT alone blurs
// by the variance eps. In S that cancels: it is 0 at p = q, and W2^2 / 2 + O(eps^2). Here eps is
// 0.6 of a squared cell, the least at which sums over cells still act as integrals. So the error
// falls as the fourth power of the spacing, and a displacement may be far smaller than a cell.
//
// The plan is a(x) K(x, y) b(y), with K Gaussian, and that from p to itself is d(x) K(x, y) d(y).
// All are kept as logarithms.
#pragma once

#include "diffusion/grid.hpp"

namespace rhoflow {

class Sinkhorn {
  public:
    explicit Sinkhorn(const Grid& grid);

    // Masses are for cells, and sum to 1. Each solution returns its residual in L1, which is under
    // `tolerance` unless the iterations ran out.

    // The minimiser p of S(p, masses) + potential . p + temperature p . log p. If `warm`, it starts
    // from the last solution.
    double proximal(const double* masses, const double* potential, double temperature,
                    double tolerance, bool warm, double* out);

    // S(from, to); and a potential on `from` whose gradient is the displacement to `to`.
    double transport(const double* from, const double* to, double tolerance, double& divergence,
                     double* potential);

    const Grid grid;
    const double epsilon;
    Index iterations = 0;

  private:
    // The first marginal is either given, in logarithms, or free with this potential and
    // temperature. The second has the masses `end`.
    struct Problem {
        const double *given, *end, *potential;
        double temperature;
    };

    void soft_c_transform(const Buffer<double>& in, double eps, Buffer<double>& out);
    double iterate(const Problem& problem, double eps, double tolerance, Index most);
    double solve(const Problem& problem, double tolerance, bool warm);
    void balance(const Buffer<double>& log_masses, double eps, Buffer<double>& scaling, int rounds);
    void set_logs(const double* masses, Buffer<double>& out) const;
    void exponentiate(const Buffer<double>& in, Buffer<double>& out) const;
    template <class Body> void for_each_cell(Body body) const;
    template <class Entry> double total(Entry entry) const;

    Buffer<double> a_, b_, d_, source_, marginal_, blurred_, masses_;
    Tasks<double> tasks_;
    double spread_ = 0; // the source's largest variance along an axis
};

} // namespace rhoflow
