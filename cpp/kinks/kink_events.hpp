// The events of a `KinkedField`: a particle crosses a kink, or is released by one that held it.
//
// A step need not end exactly at its first event. An event that is handled late is replayed for its
// own particle, which leaves an error proportional to the square of the delay. So the step ends
// where that error reaches the tolerance. When events are few, each gets a step of its own. When
// they are many, one step handles dozens, and the cost depends on the tolerance and not on their
// number.
//
// kink_crossings.cpp and kink_releases.cpp find the two kinds of event. kink_events.cpp cuts the
// step and corrects its end.
#pragma once

#include "kinks/replay.hpp"

namespace rhoflow {

class KinkEvents final : public Events<double> {
  public:
    explicit KinkEvents(KinkedField& field);

    void begin_step(const Buffer<double>& y) override;
    void undo_step() override { field_.set_regime(regime_before); }
    bool settle(const Buffer<double>& y, PathStep<double>& step,
                const Allowance& allowance) override;

    Regime regime_before; // the regime at the start of the last step, which is saved with the path

  private:
    // A particle is on a kink within this share of its size, which allows for the steps' rounding.
    static constexpr double blur = 2e-13;
    // A replay holds the forces fixed, which is valid for this many times 1 / (spectral radius).
    static constexpr double longest_replay = 0.5;

    // One particle's events in the current step. Times are shares of the step.
    struct Outlook {
        double crossing; // when it first crosses a kink, or infinity
        Index kink;      // the kink that it crosses then, or -1
        double release;  // from when to replay its release by a held kink, or infinity
        double deadline; // by when the step must end for this particle to be within tolerance
        bool is_crowded; // whether it touches more kinks than hold it, and may escape across them
    };
    // The arguments of `settle`.
    struct Context {
        const Buffer<double>& y;
        PathStep<double>& step;
        const Allowance& allowance;
    };

    // kink_crossings.cpp
    void find_crossings(const Context& context, Index block, Track& track);
    void time_crossings(const Context& context, Track& track, const std::vector<Index>& suspects);
    bool may_leave_origin(Index particle) const;

    // kink_releases.cpp
    std::array<double, 2> margins_of(Index particle, Index j, const double* a) const;
    void find_release(const Context& context, Index particle, Track& track, Replay& replay);

    // kink_events.cpp
    double natural_distance(const Context& context, const Track& track) const;
    void cut(const Context& context, double share);
    void correct(const Context& context);
    double earliest_deadline() const;
    template <class Body> void for_each_particle(const Context& context, double work, Body body);

    KinkedField& field_;
    const bool has_dead_region_;
    double typical_x_ = 0;          // the root mean square of |x|
    double total_scaled_mass_ = 0;  // alpha times the total mass
    std::vector<Outlook> outlooks_; // one for each particle
    // The result of `margins_of` as the step began, for each particle and each of its held kinks.
    std::vector<std::vector<std::array<double, 2>>> first_margins_;
};

} // namespace rhoflow
