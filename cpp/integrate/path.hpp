// A path: one numerical solution of dy/dt = F(y), at one accuracy.
//
// A path joins the field, the integration methods, the controller that sets the lengths of their
// steps, and the policy that chooses among them. It controls the local error of each step. The
// Python layer finds the global error, by comparing paths of different accuracy.
//
// path.cpp takes the steps, path_probes.cpp measures the field between them, and path_status.cpp
// decides when the path has ended.
#pragma once

#include "integrate/error_measure.hpp"
#include "integrate/method_policy.hpp"
#include "integrate/step_controller.hpp"

namespace rhoflow {

struct PathSettings {
    double accuracy;        // the global error aimed for
    double events_share;    // the share of `accuracy` that late handling of events may use up
    double depth;           // how far a shrinking part is followed; see `ErrorMeasure`
    double stability_share; // the share of its stable step that `DormandPrince` may use
    std::array<bool, method_count> methods; // whether each `MethodNumber` may be used
    bool jumps; // whether the field is discontinuous, and the steps go over its jumps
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
    std::array<Index, method_count> steps{}; // the accepted steps of each method
    Index rejections = 0, evaluations = 0;
    double radius = 0;    // a bound on the Jacobian's spectral radius
    Index radius_due = 0; // the count of evaluations at which to estimate the radius again
    Index noise_due = 4;  // the count of steps at which to measure the rounding error again
    // The number of steps in a row that began with a velocity no larger than its rounding error.
    Index quiet_steps = 0;
    // The number of steps in a row that have hardly advanced the time, and the time when they
    // began.
    Index stalled_steps = 0;
    double stalled_since = 0;
    // How a slow flow changes while the time grows by a factor of e, as measured on its last long
    // step. `drift` is how far the predictions move, relative to their scale, and `growth` is the
    // relative growth of the state's length.
    double drift = 0, growth = 0;

    Index all_steps() const { return std::accumulate(steps.begin(), steps.end(), Index(0)); }
};

template <class T> class Path {
  public:
    // All that the rest of the path depends on, apart from the regime of the field's events.
    struct State {
        Progress progress;
        Buffer<T> y;
        Buffer<T> direction; // the stiffest mode, from which the next power iteration starts
        // The lifted unknowns of `Linearisation`. It is empty unless the last step was implicit and
        // was not cut short.
        Buffer<T> lifted;
        // What rounding has dropped from y, which the next step adds back. At large alpha the steps
        // are only a few units in float's last place. In double it is not needed, and is empty.
        Buffer<T> remainder;
    };

    // The field must outlive the path.
    Path(Field<T>& field, const Buffer<T>& start, const PathSettings& settings);

    // Takes one accepted step. If the field throws, the next call takes the same step again.
    void step();

    // Whether `which` is the number of a method that this path may use.
    bool has_method(int which) const {
        return 0 <= which && which < method_count && methods_[which];
    }
    // The work of the next step by the method in use.
    double step_work() const;
    Status status() const { return status_; }
    const Progress& progress() const { return (has_step_ ? after_ : before).progress; }
    // Whether the steps have reached this time. It must not lie before the start of the last step.
    bool covers(double time) const { return has_step_ && time <= after_.progress.time; }
    // Writes the state at a time within the last step. For a later time it writes that step's end.
    void interpolate(double time, Buffer<T>& out) const;

    // The state from which the last step was taken. A new path that is given it takes that step
    // again, and so goes on as this one does.
    State before;

  private:
    // path.cpp
    bool attempt(int method, double length, StepController& controller);
    bool take_step(Method<T>& method, double length);
    double take_measured_step(Method<T>& method, double length);
    bool settle(Method<T>& method);
    void evaluate_end();
    // The time that the step covers, after events have cut it.
    double taken() const { return step_.length * step_.kept_share; }

    // path_probes.cpp
    void estimate_radius();
    void measure_rounding();
    double relative_speed();
    double first_length(const Method<T>& method, double speed) const;

    // path_status.cpp
    bool step_has_underflowed(double length);
    Status status_after_step();
    void measure_drift();
    bool has_stalled(double relative_speed);

    Field<T>& field_;
    const PathSettings settings_;
    Methods<T> methods_;
    ErrorMeasure<T> measure_;
    const double start_length_; // the Euclidean length of the state at time 0

    State after_; // the state at the end of the last step
    PathStep<T> step_;
    Buffer<T> velocity_; // the field at `before`
    // A sample of the velocity's rounding error, and the error that it would make in this step.
    Buffer<T> noise_, rounding_;
    bool has_step_ = false;  // whether `step_` and `after_` hold a finished step
    bool has_begun_ = false; // whether any step has been begun
    bool has_noise_ = false, has_radius_ = false; // whether each was measured for this step
    Index evaluations_offset_ = 0; // the path's count of evaluations, minus the field's
    Status status_ = Status::moving;
};

} // namespace rhoflow
