// The structure of a network's Hessian, from which an implicit step's matrix is built.
//
// A particle's velocity is E E' g, where g is its force and E holds the roots of the rates and the
// projection on the directions in which it is free. In the variables xi with x = E xi,
//
//     -J = B + G' G M.
//
// B has one small block for each particle: the curvature of its own unit, weighed by the residuals,
// and the weight decay. G has a row for each sample and output: the units' gradients, times the
// root of the loss's curvature. M has the masses on its diagonal.
#pragma once

#include "dense/panels.hpp"
#include "flow/loss_derivatives.hpp"
#include "flow/network_field.hpp"

namespace rhoflow {

class KinkedField;

class HessianParts {
  public:
    // A thread's memory, for runs of up to `capacity` samples.
    class Worker {
      public:
        Worker(HessianParts& parts, Index capacity);

        // Writes the columns of G' for these samples, from this panel on, and adds their share of
        // the sums behind B to `sums`. They begin at a whole panel, and fit the capacity. Returns
        // the panels that it wrote.
        Range differentiate(Range samples, bool nested, Panels& gradients, Index first_panel,
                            double* sums);

      private:
        SamplePanels read(Range samples);

        HessianParts& parts_;
        TileReader<double> reader_;
        LossDerivatives loss_;
        Buffer<double> x_, residuals_, mean_unit_;
        std::vector<Buffer<double>> scratch_; // for each thread that shares the particles
    };

    // `kinked` is the same field again if it follows kinks, and otherwise null.
    HessianParts(NetworkField<double>& field, const KinkedField* kinked);

    // To the state that the field evaluated last.
    void move_to(const Buffer<double>& state, const Buffer<double>& velocity);

    // Writes a particle's block of shift I + B, by rows, from the sums over all the samples.
    void block(Index particle, const double* sums, double shift, double* out) const;
    double mass(Index particle) const { return masses_[particle]; }

    // From a vector laid out as the state is to its variables, and back with a solution.
    void to_variables(const Buffer<double>& vector, double* variables) const;
    void from_variables(const double* variables, double shift, Buffer<double>& vector) const;

    // From a change in the predictions to G's rows: L' change / alpha. And back, where L allows;
    // the other entries of the change stay.
    void to_observations(const Buffer<double>& change, double* observations) const;
    void from_observations(const double* observations, Buffer<double>& change) const;

    Index size() const { return width * variables; }
    Index sum_count() const { return width * sums_per_particle_; }
    double differentiation_work() const;

    NetworkField<double>& field;
    const Index width, outputs, inputs;
    const bool inner;        // whether w or b moves
    const Index coordinates; // see ParticleView
    Index variables = 0;     // of a particle: its coordinates that are not frozen

  private:
    void find_map(Index particle, double* map) const;
    void add_radial_term(Index particle, double shift, Buffer<double>& x) const;
    template <class Body> void for_each_sample_panel(Body body) const;
    Index place(Index particle, Index coordinate) const;

    const KinkedField* kinked_;
    const Index sums_per_particle_;
    std::vector<Index> coordinate_of_; // each variable
    std::vector<double> root_rates_;   // of each variable
    const Buffer<double>*state_ = nullptr, *velocity_ = nullptr;
    Buffer<double> theta_, masses_;
    Buffer<double> roots_; // as in SamplePanels, for all the samples
    Buffer<double> maps_;  // E' for each particle, (variables, coordinates)
    double total_weight_ = 0;
};

} // namespace rhoflow
