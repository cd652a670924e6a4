// How a path decides that it has ended: that the flow is at rest, has stalled or has blown up.
//
// A flow's age is its time multiplied by the Jacobian's spectral radius, which is the time in units
// of the flow's shortest time scale.
#include "integrate/path.hpp"

namespace rhoflow {

namespace {

// A flow is at rest once its velocity has stayed within rounding for `least_quiet_steps`, if the
// last step was at least `resting_step_share` of the time. Otherwise it takes `most_quiet_steps`,
// in which an unstable mode would have grown out of rounding.
constexpr double resting_step_share = 0.25;
constexpr Index least_quiet_steps = 2, most_quiet_steps = 40;

// A flow is slow once it is older than `slow_age`. Its drift is then measured on each step that is
// at least `long_step_share` of the time.
constexpr double slow_age = 1e9, long_step_share = 1e-3;
// Below this speed, relative to the state's size, squares underflow.
constexpr double least_speed = 1e-140;

// Rounding can also stop a slow flow's progress before its velocity is within rounding. A flow has
// stalled if it is older than `age`, moves by less than `speed` times its size in its shortest time
// scale, and its time has not grown by the factor `headway` in the last `steps` steps.
struct Stall {
    double age, speed, headway;
    Index steps;
};
constexpr Stall chattering{slow_age, 1e-10, 1.001, 2000}; // rounding sets off events without end
constexpr Stall exhausted{1e20, INFINITY, 2, 200};        // rounding spoils the implicit steps

// A state that has grown by this factor, with steps too short to move the time, is blowing up.
constexpr double explosive_growth = 1e9;

} // namespace

// Whether the step's length has underflowed, or steps are being rejected even though they are too
// short to change the state.
template <class T> bool Path<T>::step_has_underflowed(double length) {
    if (!(length > std::numeric_limits<T>::min())) return true;
    if (!after_.progress.controller.rejected) return false;
    return length * after_.progress.radius < field_.precision &&
           length * measure_.parts_length(velocity_) <
               field_.precision * measure_.parts_length(before.y);
}

// Sets the drift and the growth in `Progress` from the last step.
template <class T> void Path<T>::measure_drift() {
    Progress& progress = after_.progress;
    if (before.progress.time == 0 || taken() == 0) return;
    const double folds = std::log1p(taken() / before.progress.time);
    for_each_entry(before.y, [change = step_.error.data(), to = step_.end.data(),
                              from = before.y.data()](Index i) { change[i] = to[i] - from[i]; });
    progress.drift = measure_.effect_on_predictions(step_.end, step_.error) / folds;
    const double size = measure_.parts_length(before.y);
    progress.growth = size > 0 ? (measure_.parts_length(step_.end) / size - 1) / folds : 0;
}

// Decides whether the path has broken down, has come to rest or goes on.
template <class T> Status Path<T>::status_after_step() {
    Progress& progress = after_.progress;
    const double size = measure_.parts_length(step_.end);
    const bool stands_still = taken() < std::numeric_limits<double>::epsilon() * progress.time;
    if (!(size <= blow_up_limit<T>) ||
        (stands_still && size > explosive_growth * std::max(start_length_, 1.0)))
        return Status::broke_down;

    const double speed = measure_.length(step_.end_velocity), share = taken() / progress.time;
    const Index enough = share >= resting_step_share ? least_quiet_steps : most_quiet_steps;
    const bool rests = progress.quiet_steps >= enough || speed <= least_speed * size;
    const bool is_slow = progress.time * progress.radius > slow_age;
    if (speed == 0) { // as when an event has stopped the last particle
        progress.drift = progress.growth = 0;
    } else if (rests || (is_slow && share >= long_step_share)) {
        measure_drift();
    }
    // Steps over jumps are always short, which is no sign of a stall.
    return rests || (!settings_.jumps && has_stalled(speed / size)) ? Status::at_rest
                                                                    : Status::moving;
}

// Counts the steps that make no headway, and returns whether there have been enough; see `Stall`.
template <class T> bool Path<T>::has_stalled(double relative_speed) {
    Progress& progress = after_.progress;
    const double age = progress.time * progress.radius;
    const Stall& stall = age > exhausted.age ? exhausted : chattering;
    if (age > stall.age && relative_speed < stall.speed * progress.radius &&
        progress.time < progress.stalled_since * stall.headway) {
        ++progress.stalled_steps;
    } else {
        progress.stalled_steps = 0, progress.stalled_since = progress.time;
    }
    return progress.stalled_steps >= stall.steps;
}

template bool Path<float>::step_has_underflowed(double);
template bool Path<double>::step_has_underflowed(double);
template Status Path<float>::status_after_step();
template Status Path<double>::status_after_step();

} // namespace rhoflow
