// Follows one particle through the events in the last moments of a step.
//
// The step has gone past them with the regime unchanged. Over so short a time the forces are as
// good as constant, so the true path is a chain of straight legs from kink to kink. Events that
// coincide or pile up are then no harder than one.
#pragma once

#include "kinks/balance.hpp"
#include "kinks/kinked_field.hpp"
#include "kinks/quartic.hpp"

namespace rhoflow {

// One particle's inner weights over a step, and its outer weights at the end.
class Track {
  public:
    // `blur` is the share of the weights' size within which a particle counts as on a kink.
    Track(const KinkedField& field, const Buffer<double>& y, const PathStep<double>& step,
          double blur);

    void load(Index particle);
    void position(double s, double* w) const;
    void velocity(double s, double* v) const;
    // w . x + b - knot, signed so that it is positive on the side that the gate stands for.
    Quartic clearance(Index kink) const;
    // What counts as 0 in that, for each unit of |x|.
    double slack(double s) const { return blur_ * (start_size + s * chord_size); }

    Index particle = -1;
    std::vector<double> a;
    double start_size = 0, chord_size = 0;
    const PathStep<double>& step;

  private:
    const double* term(int which) const { return &terms_[which * field_.inputs]; }

    const KinkedField& field_;
    const Buffer<double>& y_;
    const double blur_;
    std::vector<double> terms_; // the start, the chord and the three bends
};

class Replay {
  public:
    // `has_dead_region` says that some inner weights shut every gate, and then feel no force.
    Replay(KinkedField& field, bool has_dead_region);

    // From share `from` of the step to its kept share, with `trigger` the kink that is crossed
    // first, or -1. It changes the particle's regime, and leaves its last inner weights in `w`.
    void run(const Track& track, double from, Index trigger);

    // How much faster than it does now the particle could move at the step's end, scaled.
    double escape_speed(const Track& track);

    std::vector<double> w;

  private:
    void begin(const Track& track, double from);
    void find_nearby(double reach);
    void gather_touches(Index trigger);
    bool chatters() const;
    void take_balance();

    KinkedField& field_;
    const bool has_dead_region_;
    const Index inputs_;
    const Track* track_ = nullptr;
    double slack_ = 0, reach_ = 0;
    std::vector<double> velocity_, force_; // both scaled; the force has the held gates shut
    std::vector<double> unit_, move_, scratch_;
    std::vector<Index> nearby_, held_;
    Balance balance_;
};

// Whether the activation is a rectifier, and some inner weights put every sample on its flat side.
bool has_dead_region(const KinkedField& field);

} // namespace rhoflow
