#include "integrate/path.hpp"

#include "integrate/chebyshev.hpp"
#include "integrate/dormand_prince.hpp"
#include "integrate/probes.hpp"
#include "integrate/rosenbrock.hpp"

namespace rhoflow {

namespace {

constexpr double radius_margin = 1.25; // power iteration comes from below
constexpr Index evaluations_per_radius = 60;
constexpr double unstable_excess = 30;  // a step this far off may have been unstable
constexpr double resting_excess = 1e-4; // and one this easy may have been at rest
constexpr Index steps_per_noise = 12;   // unless rounding matters, when every step measures it
constexpr Index steps_always_measured = 16, steps_per_measurement = 3; // over jumps

// Measuring a step's error takes about this many evaluations, and its events this many more.
constexpr double error_overhead = 0.75, events_overhead = 3;
// After events cut a step, the next is no longer than this many times what was kept, or than 0.6 of
// it.
constexpr double most_overshoot = 1.25;
// A step is taken again, and not cut, if its stiffness is above the first of these, and times the
// accuracy above the second; see `settle`.
constexpr double least_retaken_stiffness = 10, tolerable_force = 1e-4;
constexpr int most_retakes = 8;

// A flow is at rest once its velocity has stayed within rounding over steps as long as this share
// of the time, or else over so many steps that an unstable mode would have grown out of rounding.
constexpr double resting_step_share = 0.25;
constexpr Index least_quiet_steps = 2, most_quiet_steps = 40;

// A flow is slow once it has run for this many of its shortest times. Its drift is then measured on
// each step that is at least this share of the time.
constexpr double slow_time = 1e9, telling_step_share = 1e-3;
// Below this speed, relative to the state's size, squares underflow.
constexpr double least_speed = 1e-140;

// Rounding can also hold a slow flow up before its velocity is within it. A flow has stalled if it
// is older than `age` of its shortest times, moves by less than `speed` of its size in one of
// those, and its time has not grown by the factor `headway` in this many steps.
struct Stall {
    double age, speed, headway;
    Index steps;
};
constexpr Stall chattering{slow_time, 1e-10, 1.001, 2000}; // rounding sets off events without end
constexpr Stall exhausted{1e20, INFINITY, 2, 200};         // it spoils the implicit steps

// A state that has grown by this factor, with steps too short to move the time, is blowing up.
constexpr double explosive_growth = 1e9;

} // namespace

template <class T>
Path<T>::Path(Field<T>& field, const Buffer<T>& start, const PathSettings& settings)
    : field_(field), settings_(settings), measure_(field, start, settings.depth),
      start_length_(measure_.parts_length(start)), step_(start.size()), velocity_(start.size()) {
    if (settings.methods[dormand_prince])
        methods_[dormand_prince] =
            std::make_unique<DormandPrince<T>>(field, settings.stability_share);
    if (settings.methods[chebyshev])
        methods_[chebyshev] =
            std::make_unique<Chebyshev<T>>(field, settings.accuracy, settings.jumps);
    if (settings.methods[rosenbrock]) methods_[rosenbrock] = std::make_unique<Rosenbrock<T>>(field);
    while (!methods_.at(before.progress.policy.current)) ++before.progress.policy.current;

    before.y.assign(start);
    before.direction = Buffer<T>(start.size(), 0);
    now_.y = Buffer<T>(start.size());
    if (sizeof(T) == 4)
        before.remainder = Buffer<T>(start.size(), 0), now_.remainder = Buffer<T>(start.size());
}

template <class T> void Path<T>::step() {
    Events<T>* events = field_.events();
    if (has_step_) {
        before.progress = now_.progress;
        std::swap(before.y, now_.y), std::swap(before.remainder, now_.remainder);
        std::swap(before.lifted, now_.lifted);
        if (has_radius_) std::swap(before.direction, now_.direction);
        std::swap(velocity_, step_.end_velocity);
        has_step_ = false;
    } else {
        if (events && has_begun_) events->undo_step();
        field_.evaluate(before.y, velocity_);
    }
    if (events) events->begin_step(before.y);
    has_begun_ = true, has_noise_ = has_radius_ = false;

    Progress& progress = now_.progress = before.progress;
    evaluations_offset_ = progress.evaluations - field_.evaluations;
    const double overhead =
        (error_overhead + (events ? events_overhead : 0)) * field_.evaluation_work;
    for (bool accepted = false; !accepted;) {
        // This comes first, while the start is still the state last evaluated.
        const double first_rate = progress.controller.proposal == 0 ? relative_speed() : 0;
        if (!has_radius_ && progress.evaluations >= progress.radius_due) estimate_radius();
        if (!has_noise_ && progress.all_steps() >= progress.noise_due) measure_rounding();
        const Method<T>& method = *methods_[progress.policy.current];
        if (progress.controller.proposal == 0)
            progress.controller.proposal = first_length(method, first_rate);
        const double length =
            std::min({progress.controller.proposal, method.longest_stable_step(progress.radius),
                      double(std::numeric_limits<T>::max()) / 8});
        if (!std::isfinite(progress.radius) || has_vanished(length)) {
            status_ = Status::broke_down;
            return;
        }

        const auto trial = progress.controller.rejected
                               ? std::nullopt
                               : progress.policy.trial(methods_, length, progress.radius, overhead);
        if (trial) {
            StepController fresh;
            accepted = attempt(trial->method, trial->length, fresh);
            progress.policy.note_trial(trial->method, accepted && taken() > trial->length / 2);
            if (progress.policy.current == trial->method) progress.controller = fresh;
        } else {
            accepted = attempt(progress.policy.current, length, progress.controller);
        }
        if (accepted) {
            const int used = trial ? trial->method : progress.policy.current;
            ++progress.steps[used];
            if (methods_[used]->ends_on_slow_manifold() && step_.kept_share == 1) {
                std::swap(now_.lifted, step_.lifted_end);
            } else if (now_.lifted.size() > 0) {
                now_.lifted = {};
            }
            progress.policy.note_step(methods_[used]->work(step_.length, progress.radius) +
                                          overhead,
                                      taken() / (trial ? trial->length : length));
        }
    }
    progress.time += taken();
    progress.evaluations = field_.evaluations + evaluations_offset_;
    status_ = judge();
    std::swap(now_.y, step_.end);
    has_step_ = true;
}

// Fills in a step, unless none of this length can be taken.
template <class T> bool Path<T>::move(Method<T>& method, double length) {
    const typename Method<T>::Start start{before.y, velocity_, now_.progress.radius,
                                          before.lifted.size() > 0 ? &before.lifted : nullptr};
    step_.length = length, step_.kept_share = step_.corrected_from = 1;
    if (!method.begin(start, step_)) return false;
    arrive();
    method.finish(start, step_);
    return true;
}

// Returns the step's error over its tolerance, or NaN if it could not be taken.
template <class T> double Path<T>::take(Method<T>& method, double length) {
    Progress& progress = now_.progress;
    const double tolerance =
        std::max(method.step_tolerance(settings_.accuracy), field_.precision / 16);
    if (!move(method, length)) return NAN;
    if (has_noise_) rounding_.assign(noise_), method.respond(length, rounding_);
    measure_.set_scales(before.y, step_.end, tolerance);
    const double excess =
        measure_.measure(step_.end, step_.error, has_noise_ ? &rounding_ : nullptr) / tolerance;
    if (measure_.rounding_mattered() || excess < resting_excess) progress.noise_due = 0;
    return excess;
}

template <class T> bool Path<T>::attempt(int which, double length, StepController& controller) {
    Progress& progress = now_.progress;
    Method<T>& method = *methods_[which];
    const auto& rules =
        settings_.jumps ? StepController::over_jumps : StepController::for_smooth_fields;
    const bool rejected_before = controller.rejected;
    // Over jumps the steps are short and change slowly, and measuring one costs as much as taking
    // it.
    if (settings_.jumps && !rejected_before && progress.all_steps() > steps_always_measured &&
        progress.all_steps() % steps_per_measurement != 0)
        return move(method, length);
    const double excess = take(method, length);
    if (!controller.accepts(rules, length, excess, method.error_power())) {
        ++progress.rejections;
        if (which != progress.policy.current) return false;
        if (rejected_before) progress.noise_due = 0;
        if (!(excess < unstable_excess)) progress.radius_due = 0;
        return false;
    }
    if (!field_.events()) return true;
    if (!settle(method)) {
        ++progress.rejections;
        controller.proposal = step_.length * StepController::most_shrinking;
        return false;
    }
    const double share = taken() / length;
    if (share < 1)
        controller.proposal =
            std::min(controller.proposal, length * std::max(most_overshoot * share, 0.6));
    return true;
}

// Within a very stiff step the interpolant is off the slow manifold, by a distance that is within
// tolerance but gives forces far above the true ones. Those would set off events of their own, so
// such a step is taken again up to its first event. Returns false if that fails.
template <class T> bool Path<T>::settle(Method<T>& method) {
    const double radius = now_.progress.radius;
    const double stiffest = std::max(least_retaken_stiffness, tolerable_force / settings_.accuracy);
    for (int retakes = 0;; ++retakes) {
        const bool may_cut = !method.ends_on_slow_manifold() || step_.length * radius < stiffest ||
                             retakes == most_retakes;
        if (!may_cut) method.evaluate_on_slow_manifold(step_);
        if (field_.events()->settle(
                before.y, step_,
                {settings_.events_share * settings_.accuracy, radius, measure_.scales(), may_cut}))
            return true;
        if (!(take(method, taken()) <= 1)) return false;
    }
}

template <class T> void Path<T>::arrive() {
    const T *from = before.y.data(), *chord = step_.chord.data();
    T* to = step_.end.data();
    if (now_.remainder.size() == 0) {
        for_each_entry(before.y, [=](Index i) { to[i] = from[i] + chord[i]; });
    } else {
        for_each_entry(before.y, [=, owed = before.remainder.data(),
                                  dropped = now_.remainder.data()](Index i) {
            const T whole = chord[i] + owed[i];
            to[i] = from[i] + whole;
            dropped[i] = whole - (to[i] - from[i]);
        });
    }
    field_.constrain(step_.end);
    field_.evaluate(step_.end, step_.end_velocity);
}

template <class T> void Path<T>::estimate_radius() {
    Progress& progress = now_.progress;
    // The state may decay to nothing, or begin there.
    const double size = std::max(measure_.parts_length(before.y), 1e-6 * start_length_);
    now_.direction.assign(before.direction);
    progress.radius =
        radius_margin * spectral_radius(field_, measure_, before.y, velocity_, size > 0 ? size : 1,
                                        progress.radius / radius_margin, now_.direction, step_.end);
    progress.radius_due = field_.evaluations + evaluations_offset_ + evaluations_per_radius;
    has_radius_ = true;
}

// Draws the noise for this step's error to be judged by, and sees whether the flow is at rest.
template <class T> void Path<T>::measure_rounding() {
    Progress& progress = now_.progress;
    if (noise_.size() == 0) noise_ = Buffer<T>(before.y.size());
    const auto draw = [&](int sample) -> const Buffer<T>& {
        draw_rounding_noise(field_, before.y, velocity_, 8 * progress.all_steps() + sample + 1,
                            noise_, step_.end);
        return noise_;
    };
    const bool quiet = measure_.is_at_rest(before.y, velocity_, progress.radius, draw);
    progress.quiet_steps = quiet ? progress.quiet_steps + 1 : 0;
    progress.noise_due = quiet ? 0 : progress.all_steps() + steps_per_noise;
    has_noise_ = true;
}

template <class T> double Path<T>::relative_speed() {
    step_.error.assign(velocity_);
    measure_.set_scales(before.y, before.y, settings_.accuracy);
    return measure_.measure(before.y, step_.error, nullptr);
}

// The time in which the state would change by its own size, times the share that one step can take.
template <class T> double Path<T>::first_length(const Method<T>& method, double speed) const {
    const double tolerance = method.step_tolerance(settings_.accuracy);
    // The speed is measured over a unit of time, in which a fast-growing mass can overflow.
    const double rate = std::max(std::isfinite(speed) ? speed : 0, now_.progress.radius);
    return std::pow(tolerance, 1.0 / method.error_power()) / (rate == 0 ? 1 : rate);
}

// Whether steps are rejected even though they no longer change the state.
template <class T> bool Path<T>::has_vanished(double length) {
    if (!(length > std::numeric_limits<T>::min())) return true;
    if (!now_.progress.controller.rejected) return false;
    return length * now_.progress.radius < field_.precision &&
           length * measure_.parts_length(velocity_) <
               field_.precision * measure_.parts_length(before.y);
}

template <class T> double Path<T>::step_work() const {
    const Progress& known = progress();
    return methods_[known.policy.current]->work(known.controller.proposal, known.radius);
}

template <class T> void Path<T>::measure_drift() {
    Progress& progress = now_.progress;
    if (before.progress.time == 0 || taken() == 0) return;
    const double folds = std::log1p(taken() / before.progress.time);
    for_each_entry(before.y, [change = step_.error.data(), to = step_.end.data(),
                              from = before.y.data()](Index i) { change[i] = to[i] - from[i]; });
    progress.drift = measure_.effect_on_predictions(step_.end, step_.error) / folds;
    const double size = measure_.parts_length(before.y);
    progress.growth = size > 0 ? (measure_.parts_length(step_.end) / size - 1) / folds : 0;
}

template <class T> Status Path<T>::judge() {
    Progress& progress = now_.progress;
    const double size = measure_.parts_length(step_.end);
    const bool stands_still = taken() < std::numeric_limits<double>::epsilon() * progress.time;
    if (!(size <= blow_up_limit<T>) ||
        (stands_still && size > explosive_growth * std::max(start_length_, 1.0)))
        return Status::broke_down;

    const double speed = measure_.length(step_.end_velocity), share = taken() / progress.time;
    const Index enough = share >= resting_step_share ? least_quiet_steps : most_quiet_steps;
    const bool rests = progress.quiet_steps >= enough || speed <= least_speed * size;
    const bool is_slow = progress.time * progress.radius > slow_time;
    if (speed == 0) { // as when an event has stopped the last particle
        progress.drift = progress.growth = 0;
    } else if (rests || (is_slow && share >= telling_step_share)) {
        measure_drift();
    }
    // The chatter of steps over jumps is no sign of a stall.
    return rests || (!settings_.jumps && has_stalled(speed / size)) ? Status::at_rest
                                                                    : Status::moving;
}

template <class T> bool Path<T>::has_stalled(double relative_speed) {
    Progress& progress = now_.progress;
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

template <class T> void Path<T>::interpolate(double time, Buffer<T>& out) const {
    if (!has_step_) return out.assign(before.y);
    if (time >= now_.progress.time) return out.assign(now_.y);
    const double share = (time - before.progress.time) / step_.length;
    step_.interpolate(before.y, std::clamp(share, 0.0, step_.kept_share), out);
}

template class Path<float>;
template class Path<double>;

} // namespace rhoflow
