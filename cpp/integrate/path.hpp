// One numerical solution of dy/dt = F(y), at one accuracy.
//
// A path joins four things that know nothing of each other: the field, the methods, the controller
// that sets their steps, and the policy that chooses among them. It controls the error of each
// step. The global error is found by comparing paths of different accuracy, which the host does.
#pragma once

#include "integrate/error_measure.hpp"
#include "integrate/method_policy.hpp"
#include "integrate/step_controller.hpp"

namespace rhoflow {

struct PathSettings {
    double accuracy;                        // the global error aimed for
    double events_share;                    // of that, for what events may be off by
    double depth;                           // see ErrorMeasure
    double stability_share;                 // see DormandPrince
    std::array<bool, method_count> methods; // that may be used
    bool jumps;                             // the steps go over jumps in the field
};

enum class Status {
    moving,
    at_rest,   // rounding hides any further motion, so the last state holds for all later times
    broke_down // the state grows without bound, or leaves the field's domain
};

// The numbers that carry over from one step to the next.
struct Progress {
    double time = 0;
    StepController controller;
    MethodPolicy policy;
    std::array<Index, method_count> steps{};
    Index rejections = 0, evaluations = 0;
    double radius = 0;
    Index radius_due = 0;  // in evaluations
    Index noise_due = 4;   // in steps
    Index quiet_steps = 0; // in a row, that began with the velocity within rounding
    // The steps in a row that have hardly moved the time, and when they began.
    Index stalled_steps = 0;
    double stalled_since = 0;
    // In each e-fold of time, by the last long step of a slow flow: how far the predictions move,
    // relative to their scale, and by what share the state grows.
    double drift = 0, growth = 0;

    Index all_steps() const { return std::accumulate(steps.begin(), steps.end(), Index(0)); }
};

template <class T> class Path {
  public:
    // With the regime of the field's events, all that the rest of the path depends on.
    struct State {
        Progress progress;
        Buffer<T> y;
        Buffer<T> direction; // of the stiffest mode
        Buffer<T> lifted; // see Linearisation; empty unless the last step was a whole implicit one
        // What rounding has dropped from y, which the next step adds back. At large alpha the steps
        // are only a few units in float's last place. Double has room to spare, and has none.
        Buffer<T> remainder;
    };

    Path(Field<T>& field, const Buffer<T>& start, const PathSettings& settings);

    // Takes one accepted step. If the field throws, the next call takes the same step again.
    void step();

    bool has_method(int which) const {
        return 0 <= which && which < method_count && methods_[which];
    }
    // The cost of a step by the method in use, in vector operations.
    double step_work() const;
    Status status() const { return status_; }
    const Progress& progress() const { return (has_step_ ? now_ : before).progress; }
    // Whether `interpolate` can give the state at this time, which is not before the last step.
    bool covers(double time) const { return has_step_ && time <= now_.progress.time; }
    // Past the last step, it gives the state at its end.
    void interpolate(double time, Buffer<T>& out) const;

    // The state from which the last step was taken. A new path that is given it takes that step
    // again, and so goes on as this one does.
    State before;

  private:
    bool attempt(int method, double length, StepController& controller);
    bool move(Method<T>& method, double length);
    double take(Method<T>& method, double length);
    bool settle(Method<T>& method);
    void arrive();
    void estimate_radius();
    void measure_rounding();
    double relative_speed();
    double first_length(const Method<T>& method, double speed) const;
    bool has_vanished(double length);
    void measure_drift();
    Status judge();
    bool has_stalled(double relative_speed);
    double taken() const { return step_.length * step_.kept_share; }

    Field<T>& field_;
    const PathSettings settings_;
    Methods<T> methods_;
    ErrorMeasure<T> measure_;
    const double start_length_;

    State now_;
    PathStep<T> step_;
    Buffer<T> velocity_; // at `before`
    Buffer<T> noise_, rounding_;
    bool has_step_ = false, has_begun_ = false, has_noise_ = false, has_radius_ = false;
    Index evaluations_offset_ = 0; // the path's count, less the field's
    Status status_ = Status::moving;
};

} // namespace rhoflow
