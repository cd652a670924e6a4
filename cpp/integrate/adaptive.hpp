// An error-controlled, stabilised stepper for any field with a real spectrum.
#pragma once

#include "integrate/field.hpp"
#include "integrate/step_control.hpp"

namespace rhoflow {

// The flow has no next state: it leaves the floating-point numbers, or its step has vanished.
struct Breakdown {};

template <class T> class AdaptiveStepper {
  public:
    // All that carries over from one step to the next, besides the public buffers.
    struct Carry {
        StepControl control;
        double time = 0, last_step = 0, radius = 0;
        Index steps = 0, rejections = 0, evaluations = 0;
        Index radius_due = 0; // in evaluations
    };

    // `direction` is any vector with some of every mode in it.
    AdaptiveStepper(Field<T>& field, const Buffer<T>& start, Buffer<T> direction,
                    Tolerances tolerances);

    // Takes one accepted step. If the field throws, the committed state is as it was, but the step
    // before can no longer be interpolated.
    void step();

    // The state at a time within the last step, by cubic Hermite interpolation.
    void interpolate(double time, Buffer<T>& out) const;

    // The state before the last step, unless a later step has been begun over it.
    const Buffer<T>* before() const { return has_before_ ? &other_y_ : nullptr; }

    // Call it after setting the public members from another stepper's. `before` may be empty.
    void resume(Buffer<T> before);

    Carry carry;
    Buffer<T> y, direction;
    // What rounding has dropped from y, which the next step adds back. At large alpha the steps are
    // only a few units in float's last place. Double has room to spare, and leaves this empty.
    Buffer<T> remainder;

  private:
    void estimate_radius(Carry& next);
    bool attempt(Carry& next);
    void take_chebyshev_stages(int order, Index stages, double step);
    void arrive();
    double trapezoid_error(double step);

    Field<T>& field_;
    const double start_size_;
    bool has_before_ = false;
    Buffer<T> velocity_;
    // A step's stages and its result; once it is accepted, the state and velocity before it.
    Buffer<T> other_y_, other_velocity_;
    Buffer<T> increment_, older_increment_, next_direction_, next_remainder_;
};

} // namespace rhoflow
