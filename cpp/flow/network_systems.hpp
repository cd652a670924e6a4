// The linear systems of a network's implicit steps.
//
// Their matrix is shift I + B + G' G M, in the terms of network_hessian.hpp. It is solved in
// parameter space or in sample space, whichever is cheaper. Either way a transpose is stored and
// factored, since `solve_transposed` is the faster way round.
#pragma once

#include "flow/network_hessian.hpp"

namespace rhoflow {

// The base of both solvers. It converts a path's vectors to and from the Hessian's variables.
class NetworkSystems : public Linearisation<double> {
  public:
    // `kinked` is the same field again if it follows kinks, and otherwise null.
    NetworkSystems(NetworkField<double>& field, const KinkedField* kinked);

    Index lifted_size() const override { return hessian_.field.data.samples * hessian_.outputs; }
    void evaluate_lifted(const Buffer<double>& y, const Buffer<double>& predictions,
                         Buffer<double>& velocity, Buffer<double>& mismatch) final;
    bool factor(const Buffer<double>& y, const Buffer<double>& velocity, double shift) final;
    void solve(Buffer<double>& vector, Buffer<double>& mismatch) final;

    // The memory that the solver will take once it is first used.
    virtual double bytes() const = 0;
    bool has_variables() const { return hessian_.variables > 0; }

  protected:
    // Allocates the matrices. It is called once, before the first factorisation.
    virtual void allocate() = 0;
    // Builds and factors the matrix at the Hessian's state. Returns what `factor` does.
    virtual bool factor_matrix(double shift) = 0;
    // Replaces r (unknowns_) and s (observations_) by the x and y for which
    //
    //     (shift I + B) x + G' y = r,    y - G M x = s.
    //
    // If nothing is lifted, s is taken to be 0 and is left alone.
    virtual void solve_matrix(double* r, double* s) = 0;

    // The work of this many multiply-adds in a matrix product.
    static double product_work(double multiply_adds) {
        return 1.2 * multiply_adds / double(kernels<double>().block_size);
    }
    // The work of one pass over this many entries, whose speed is set by memory or scalar code.
    static double pass_work(double entries) { return entries / 2; }
    // The number of entries in the particles' matrices E, which is about that in B's blocks.
    double block_entries() const { return double(hessian_.size() * hessian_.coordinates); }
    // The part of a factorisation's work that is the same in both spaces.
    double common_work() const;

    NetworkHessian hessian_;
    const Index block_; // the width of a panel
    // The numbers of G's columns and of its rows, each rounded up to whole panels.
    const Index unknowns_, observations_;
    Panels transposed_, gradients_; // G' and G
    Buffer<double> pulled_back_;    // holds G' y, and is scratch otherwise

  private:
    Buffer<double> variables_, observed_; // r and s of `solve_matrix`
    double shift_ = 0;
};

// The two solvers. The first keeps all of G only if it then needs at most `most_bytes`.
std::unique_ptr<NetworkSystems> systems_in_parameter_space(NetworkField<double>& field,
                                                           const KinkedField* kinked,
                                                           double most_bytes);
std::unique_ptr<NetworkSystems> systems_in_sample_space(NetworkField<double>& field,
                                                        const KinkedField* kinked);

// Returns the cheaper of the solvers that fit in this many bytes, or null if neither does.
std::unique_ptr<Linearisation<double>> network_systems(NetworkField<double>& field,
                                                       const KinkedField* kinked, double bytes);

} // namespace rhoflow
