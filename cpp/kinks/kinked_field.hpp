// The flow of a piecewise linear activation on a data set, in one regime.
//
// Each sample and knot makes a kink: the plane w . x + b = knot. A particle has a gate for each,
// which is open on the side where w . x + b is larger. Or else the particle is held on the kink,
// and slides along it; the gate is then shut, and a force across the kink takes its place. With the
// gates and the held kinks fixed, the velocity is smooth.
//
// Vectors over the inner weights are called scaled when they are divided by the roots of the rates.
// The flow is then a plain gradient flow, and sliding is an orthogonal projection.
#pragma once

#include "flow/loss_derivatives.hpp"
#include "flow/network_field.hpp"
#include "kinks/basis.hpp"

namespace rhoflow {

// sigma(z) = constant + slope z + sum over k of bends[k] relu(z - knots[k])
struct Hinges {
    double constant, slope;
    std::vector<double> knots, bends;
};

// Kinks are numbered sample * knots + knot.
struct Regime {
    std::vector<GateBits> gates;          // [block][kink]
    std::vector<std::vector<Index>> held; // for each particle
};

// What follows from a particle's held kinks, in their order.
struct Contact {
    Basis basis;
    std::vector<double> lengths; // of their scaled normals
    std::vector<double> forces;  // along their unit normals, at the state last evaluated
};

class KinkedField final : public NetworkField<double> {
  public:
    KinkedField(const Cloud<double>& start, const Data& data, const NetworkSettings& settings,
                Hinges hinges);

    void constrain(Buffer<double>& state) override;
    Events<double>* events() override { return events_.get(); }
    void follow(std::unique_ptr<Events<double>> events) { events_ = std::move(events); }

    const Regime& regime() const { return regime_; }
    void set_regime(const Regime& regime);
    const Gates& gates() const { return gate_table_; }
    const Contact& contact(Index particle) const { return contacts_[particle]; }

    // A thread may change the particles of a block that no other thread is working on.
    bool is_open(Index particle, Index kink) const {
        return regime_.gates[particle / cloud.block_size * kink_count + kink] >>
                   particle % cloud.block_size &
               1;
    }
    void set_open(Index particle, Index kink, bool open);
    // Opens the gates on whose upper side these inner weights lie, and lets go of all kinks.
    void reset(Index particle, const double* w);
    void hold(Index particle, const std::vector<Index>& kinks, const double* w);

    Index sample_of(Index kink) const { return knot_count == 1 ? kink : kink / knot_count; }
    Index knot_of(Index kink) const { return knot_count == 1 ? 0 : kink % knot_count; }
    // A sample's inputs, with a 1 for the bias.
    const double* x(Index sample) const { return samples.x + sample * samples.x_stride; }
    // w . x + b - knot
    double gap(Index kink, const double* w) const {
        return dot(x(sample_of(kink)), w, inputs) - hinges.knots[knot_of(kink)];
    }
    // Writes a sample's scaled unit normal within the directions that w may take, and returns its
    // length before; or 0 if w cannot move across the sample's kinks.
    double normal(Index sample, const double* w, double* unit) const;
    // On the sphere, removes the radial part of a scaled vector.
    void make_tangent(const double* w, double* vector) const;
    // Moves the inner weights by the least that puts them on the particle's held kinks.
    void put_on_held_kinks(Index particle, double* w, std::vector<double>& scratch) const;
    // Changes a move of the inner weights by the least that makes it run along them.
    void keep_along_held_kinks(Index particle, double* move, std::vector<double>& scratch) const;
    // w . (the held kinks' force on w), at the state last evaluated.
    double held_force_along_w(Index particle, const double* w) const;

    // Finds the residuals at the state last evaluated.
    void find_residuals();
    // By how much the force grows, for each unit of x, when this gate opens; at those residuals.
    double pull(const double* a, Index kink) const;

    // sigma' for a particle on some samples.
    void slopes(Index particle, Range rows, double* out) const;

    const Hinges hinges;
    const Index inputs, knot_count, kink_count;
    const Range inner_rows;

  private:
    TileReader<double> reader_;

  public:
    const Tile<double> samples; // all of them
    std::vector<double> x_lengths, root_rates;
    Index freedoms; // the number of directions in which a particle's inner weights can move

  private:
    void compute_velocity(const Buffer<double>& state, Buffer<double>& velocity) override;
    void find_contact(Index particle, const double* w);
    template <class Excess>
    void remove_excess(Index particle, double* vector, std::vector<double>& scratch,
                       Excess excess) const;
    template <class Body> void for_each_sliding(Body body);

    Regime regime_;
    Gates gate_table_;
    std::vector<Contact> contacts_;
    LossDerivatives loss_;
    std::unique_ptr<Events<double>> events_;
};

} // namespace rhoflow
