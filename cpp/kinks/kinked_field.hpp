// The flow of a network with a piecewise linear activation, such as ReLU, in one regime.
//
// Each sample x and each knot of the activation make a kink: the plane w . x + b = knot in the
// space of inner weights (w, b). A particle has a gate for each kink, which is open on the side
// where w . x + b is larger. A particle may instead be held on a kink, and slide along it. The gate
// is then shut, and a force normal to the kink takes its place. The gates and the held kinks are
// the regime, and while they are fixed the velocity is smooth.
//
// A vector over the inner weights is called scaled when it has been divided by the square roots of
// the rates. In scaled vectors the flow is a plain gradient flow, and sliding is an orthogonal
// projection.
#pragma once

#include "flow/loss_derivatives.hpp"
#include "flow/network_field.hpp"
#include "kinks/basis.hpp"

namespace rhoflow {

// The activation sigma(z) = constant + slope z + the sum over k of bends[k] relu(z - knots[k]).
struct Hinges {
    double constant, slope;
    std::vector<double> knots, bends;
};

// Kinks are numbered sample * knot_count + knot.
struct Regime {
    std::vector<GateBits> gates;          // [block][kink], with one bit for each lane, set if open
    std::vector<std::vector<Index>> held; // for each particle, the kinks that hold it
};

// The geometry and the forces of one particle's held kinks, in the order of `Regime::held`.
struct Contact {
    Basis basis;                 // for their scaled unit normals
    std::vector<double> lengths; // the lengths of their scaled normals
    std::vector<double> forces;  // their forces along the unit normals, at the state last evaluated
};

class KinkedField final : public NetworkField<double> {
  public:
    // The first regime has the gates of the starting weights, and no held kinks.
    KinkedField(const Cloud<double>& start, const Data& data, const NetworkSettings& settings,
                Hinges hinges);

    void constrain(Buffer<double>& state) override;
    Events<double>* events() override { return events_.get(); }
    void set_events(std::unique_ptr<Events<double>> events) { events_ = std::move(events); }

    const Regime& regime() const { return regime_; }
    void set_regime(const Regime& regime);
    const Gates& gates() const { return gate_table_; }
    const Contact& contact(Index particle) const { return contacts_[particle]; }

    bool is_open(Index particle, Index kink) const {
        const GateBits bits = regime_.gates[particle / cloud.block_size * kink_count + kink];
        return ((bits >> (particle % cloud.block_size)) & 1) != 0;
    }

    // The next three change one particle's regime. The particles of a block share their words of
    // gates, so only one thread at a time may work on a block. Here and below, `w` holds a
    // particle's inner weights: w, and then b if there is one.
    void set_open(Index particle, Index kink, bool open);
    // Sets every gate by the side of its kink on which `w` lies, and releases all held kinks.
    void reset(Index particle, const double* w);
    // Makes these the particle's held kinks.
    void hold(Index particle, const std::vector<Index>& kinks, const double* w);

    Index sample_of(Index kink) const { return knot_count == 1 ? kink : kink / knot_count; }
    Index knot_of(Index kink) const { return knot_count == 1 ? 0 : kink % knot_count; }
    // A sample's inputs, followed by a 1 if there is a bias.
    const double* x(Index sample) const { return samples.x + sample * samples.x_stride; }
    // Returns w . x + b - knot, which is 0 on the kink.
    double gap(Index kink, const double* w) const {
        return dot(x(sample_of(kink)), w, inputs) - hinges.knots[knot_of(kink)];
    }
    // Writes to `unit` (inputs) the scaled unit normal of a sample's kinks, within the directions
    // in which w may move. Returns its length before it was normalised, or 0 if w cannot move
    // across those kinks.
    double normal(Index sample, const double* w, double* unit) const;
    // Removes the radial part of a scaled vector, if the flow is on the sphere.
    void make_tangent(const double* w, double* vector) const;
    // Moves `w` by the shortest scaled distance that puts it on the particle's held kinks.
    void put_on_held_kinks(Index particle, double* w, std::vector<double>& scratch) const;
    // Changes `move`, a change in the inner weights, by the least that makes it run along them.
    void keep_along_held_kinks(Index particle, double* move, std::vector<double>& scratch) const;
    // Returns the dot product of w with the held kinks' force on it, at the state last evaluated.
    double held_force_along_w(Index particle, const double* w) const;

    // Computes the residuals at the state last evaluated, for `force_jump` to use.
    void find_residuals();
    // When this kink's gate opens, the force on the inner weights of a particle with outer weights
    // `a` grows by the result times the sample's x.
    double force_jump(const double* a, Index kink) const;

    // Writes a particle's sigma' on each sample of the range, as its gates give it.
    void slopes(Index particle, Range chosen, double* out) const;

    const Hinges hinges;
    const Index inputs, knot_count, kink_count;
    const Range inner_columns; // the columns of theta that hold w and b

  private:
    TileReader<double> reader_; // owns the memory of `samples`, and so is declared first

  public:
    const Tile<double> samples;     // the whole data set, as one tile
    std::vector<double> x_lengths;  // |x| for each sample, with the bias's 1
    std::vector<double> root_rates; // the square root of each inner weight's rate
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
