// Finds where particles cross kinks or are let go by them, and ends a step there.
//
// A step need not end exactly at its first event. What a late event does is replayed for its own
// particle, which leaves an error that goes as the square of the delay. So the step ends where that
// error reaches the tolerance. With few events, each then gets a step of its own. With many, a step
// takes in dozens, and the cost grows with the tolerance and not with their number.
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

    Regime regime_before; // the step

  private:
    // What a step holds in store for one particle. Times are shares of the step.
    struct Outlook {
        double crossing; // when it first crosses a kink, or infinity
        Index kink;      // which
        double release;  // from when to replay its being let go by one, or infinity
        double deadline; // by when the step must end for its sake
        bool is_crowded; // it touches more kinks than hold it, and may escape across them
    };
    struct Context {
        const Buffer<double>& y;
        PathStep<double>& step;
        const Allowance& allowance;
    };

    void find_crossings(const Context& context, Index block, Track& track);
    void judge_crossings(const Context& context, Track& track, const std::vector<Index>& suspects);
    void find_release(const Context& context, Index particle, Track& track, Replay& replay);
    bool may_leave_origin(Index particle) const;
    double natural_distance(const Context& context, const Track& track) const;
    void cut(const Context& context, double share);
    void correct(const Context& context);
    double earliest(double Outlook::* time) const;
    template <class Body> void for_each_particle(const Context& context, double work, Body body);

    KinkedField& field_;
    const bool has_dead_region_;
    double typical_x_ = 0, total_weight_ = 0;
    std::vector<Outlook> outlooks_;
    // For each held kink, how far its force was from both of its bounds as the step began.
    std::vector<std::vector<std::array<double, 2>>> first_margins_;
};

} // namespace rhoflow
