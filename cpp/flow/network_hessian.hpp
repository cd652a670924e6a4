// The structure of a network's Hessian, from which an implicit step's matrix is built.
//
// A particle's coordinates are its a, then its w and b if either moves, then the logarithm of its
// mass if that moves. Its velocity is E E' g, where g is its force. E holds the square roots of the
// rates, and projects onto the directions in which the particle is free to move. The linear systems
// are solved in the variables xi for which a change in the state is x = E xi. In those variables
// the field's Jacobian J is given by
//
//     -J = B + G' G M.
//
// B has one small block for each particle: the curvature of its own unit, weighted by the
// residuals, plus the weight decay. G has a row, called an observation, for each sample and output:
// the units' gradients, times the Cholesky factor L of the loss's curvature. M has the masses on
// its diagonal.
//
// network_hessian.cpp builds B, network_hessian_samples.cpp builds G, and
// network_hessian_vectors.cpp converts vectors to and from the variables and the observations.
#pragma once

#include "dense/panels.hpp"
#include "flow/loss_derivatives.hpp"
#include "flow/network_field.hpp"

namespace rhoflow {

class KinkedField;

class NetworkHessian {
  public:
    // One thread's working memory for differentiating up to `capacity` samples at a time.
    class Worker {
      public:
        Worker(NetworkHessian& hessian, Index capacity);

        // Writes the columns of G' for these samples to `gradients`, from `first_panel` on, and
        // returns the range of panels written. It also adds the samples' terms to `sums`
        // (sum_count), from which `block` builds B. The samples must begin at a multiple of the
        // panels' width, and fit the capacity.
        Range differentiate(Range samples, Panels::Sharing sharing, Panels& gradients,
                            Index first_panel, double* sums);

      private:
        SamplePanels read(Range samples);

        NetworkHessian& hessian_;
        TileReader<double> reader_;
        LossDerivatives loss_;
        Buffer<double> x_, residuals_, mean_unit_; // the arrays of `SamplePanels`
        std::vector<Buffer<double>> scratch_;      // one for each thread that shares the particles
    };

    // `kinked` is the same field again if it follows kinks, and otherwise null.
    NetworkHessian(NetworkField<double>& field, const KinkedField* kinked);

    // Prepares the Hessian at `state`, which the field must have evaluated last, with this velocity
    // as the result. Both arrays are read again by later calls.
    void move_to(const Buffer<double>& state, const Buffer<double>& velocity);

    // Writes a particle's block of shift I + B to `out` (variables, variables). `sums` are those of
    // `Worker::differentiate`, over all the samples.
    void block(Index particle, const double* sums, double shift, double* out) const;
    double mass(Index particle) const { return masses_[particle]; }

    // Converts a vector that is laid out as the state is to the variables, (width, variables).
    void to_variables(const Buffer<double>& vector, double* variables) const;
    // Converts the solution of a system with this shift back. `vector` must still hold the system's
    // right-hand side, which the solution replaces.
    void from_variables(const double* variables, double shift, Buffer<double>& vector) const;

    // Converts a change in the predictions, (samples, outputs), to observations: L' change / alpha.
    void to_observations(const Buffer<double>& change, double* observations) const;
    // The inverse of that. Entries of `change` at which L has a zero pivot are left as they are.
    void from_observations(const double* observations, Buffer<double>& change) const;

    Index size() const { return width * variables; } // the number of variables in all
    Index sum_count() const { return width * sums_per_particle_; }
    // The work of `Worker::differentiate` on all the samples.
    double differentiation_work() const;

    NetworkField<double>& field;
    const Index width, outputs, inputs;
    const bool inner;        // whether w or b moves
    const Index coordinates; // the number of a particle's coordinates
    Index variables = 0;     // the number of those that are not frozen

  private:
    void find_map(Index particle, double* map) const;
    void add_radial_term(Index particle, double shift, Buffer<double>& x) const;
    template <class Body> void for_each_sample_panel(Body body) const;
    Index place(Index particle, Index coordinate) const;

    const KinkedField* kinked_;
    const Index sums_per_particle_;
    std::vector<Index> coordinate_of_; // the coordinate that each variable stands for
    std::vector<double> root_rates_;   // the square root of each variable's rate
    const Buffer<double>*state_ = nullptr, *velocity_ = nullptr;
    Buffer<double> theta_, masses_; // unpacked: (width, parameters) and (width)
    Buffer<double> roots_; // the factors L of all the samples, laid out as in `SamplePanels`
    Buffer<double> maps_;  // E' for each particle, (variables, coordinates)
    double total_scaled_mass_ = 0;
};

} // namespace rhoflow
