// Replays one particle's motion through the events in the last moments of a step.
//
// The step has gone past those events with the regime unchanged. Over so short a time the forces
// are nearly constant, so the particle's true path is a chain of straight legs from kink to kink.
// Events that coincide or follow each other closely are then no harder than a single one.
#pragma once

#include "kinks/balance.hpp"
#include "kinks/track.hpp"

namespace rhoflow {

// One thread's memory for replays.
class Replay {
  public:
    // `has_dead_region` is the result of the function of that name, below.
    Replay(KinkedField& field, bool has_dead_region);

    // Replays the track's particle from the share `from` of the step to step.kept_share. `trigger`
    // is the kink that it crosses first, or -1. This changes the particle's regime in the field,
    // and leaves its final inner weights in `w`.
    void run(const Track& track, double from, Index trigger);

    // Returns by how much the particle's scaled velocity at the step's end would change if its
    // regime were chosen afresh, or 0 if that is within rounding.
    double escape_speed(const Track& track);

    std::vector<double> w;

  private:
    void begin(const Track& track, double from);
    void find_nearby(double reach);
    void gather_touches(Index trigger);
    bool chatters() const;
    void adopt_balance();

    KinkedField& field_;
    const bool has_dead_region_;
    const Index inputs_;
    const Track* track_ = nullptr;
    double slack_ = 0; // see `Track::slack`
    double reach_ = 0; // how much further the particle may move before `nearby_` is out of date
    // Both of these are scaled. The force leaves out that of the held kinks.
    std::vector<double> velocity_, force_;
    std::vector<double> unit_, move_, scratch_; // `move_` is the velocity before scaling
    std::vector<Index> nearby_, held_;          // kinks
    Balance balance_;
};

// Whether the activation is a rectifier, and some inner weights put every sample on its flat side.
// A particle there is dead: all its gates are shut, and the loss exerts no force on it.
bool has_dead_region(const KinkedField& field);

} // namespace rhoflow
