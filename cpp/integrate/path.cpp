// How a path takes its steps.
#include "integrate/path.hpp"

#include "integrate/chebyshev.hpp"
#include "integrate/dormand_prince.hpp"
#include "integrate/rosenbrock.hpp"

namespace rhoflow {

namespace {

// A step whose excess is above this may have been unstable, so the radius is estimated again.
constexpr double unstable_excess = 30;
// A step whose excess is below this may have been at rest, so the rounding error is measured again.
constexpr double resting_excess = 1e-4;
// Over jumps, the error is measured on the first few steps, and then only on every third.
constexpr Index steps_always_measured = 16, steps_per_measurement = 3;

// Measuring a step's error takes about this many evaluations, and its events this many more.
constexpr double error_overhead = 0.75, events_overhead = 3;
// After events cut a step, the next is at most `most_overshoot` times the length that was kept, or
// `least_share_after_cut` of the length that was tried if that is more.
constexpr double most_overshoot = 1.25, least_share_after_cut = 0.6;
// A step's stiffness is its length times the spectral radius. An implicit step is taken again
// instead of being cut if its stiffness is above both `least_retaken_stiffness` and
// `tolerable_force` divided by the accuracy; see `settle`.
constexpr double least_retaken_stiffness = 10, tolerable_force = 1e-4;
constexpr int most_retakes = 8;

// A trial of another method has failed if events cut its step to this share or less.
constexpr double least_share_of_trial = 0.5;
// A step's tolerance is never set below this share of the field's rounding error.
constexpr double finest_tolerance = 1.0 / 16;
// A step is no longer than this, so that small multiples of its length do not overflow.
template <class T> constexpr double longest_step = double(std::numeric_limits<T>::max()) / 8;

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
    // The path starts with the first method that is allowed.
    while (!methods_.at(before.progress.policy.current)) ++before.progress.policy.current;

    before.y.assign(start);
    before.direction = Buffer<T>(start.size(), 0);
    after_.y = Buffer<T>(start.size());
    if constexpr (std::is_same_v<T, float>)
        before.remainder = Buffer<T>(start.size(), 0), after_.remainder = Buffer<T>(start.size());
}

template <class T> void Path<T>::step() {
    Events<T>* events = field_.events();
    if (has_step_) { // the end of the last step becomes the start of this one
        before.progress = after_.progress;
        std::swap(before.y, after_.y), std::swap(before.remainder, after_.remainder);
        std::swap(before.lifted, after_.lifted);
        if (has_radius_) std::swap(before.direction, after_.direction);
        std::swap(velocity_, step_.end_velocity);
        has_step_ = false;
    } else { // this is the first step, or the last call was interrupted
        if (events && has_begun_) events->undo_step();
        field_.evaluate(before.y, velocity_);
    }
    if (events) events->begin_step(before.y);
    has_begun_ = true, has_noise_ = has_radius_ = false;

    Progress& progress = after_.progress = before.progress;
    evaluations_offset_ = progress.evaluations - field_.evaluations;
    const double overhead =
        (error_overhead + (events ? events_overhead : 0)) * field_.evaluation_work;
    for (bool accepted = false; !accepted;) {
        // The speed is measured first, while the start is still the state last evaluated.
        const double first_rate = progress.controller.proposal == 0 ? relative_speed() : 0;
        if (!has_radius_ && progress.evaluations >= progress.radius_due) estimate_radius();
        if (!has_noise_ && progress.all_steps() >= progress.noise_due) measure_rounding();
        const Method<T>& method = *methods_[progress.policy.current];
        if (progress.controller.proposal == 0)
            progress.controller.proposal = first_length(method, first_rate);
        const double length =
            std::min({progress.controller.proposal, method.longest_stable_step(progress.radius),
                      longest_step<T>});
        if (!std::isfinite(progress.radius) || step_has_underflowed(length)) {
            status_ = Status::broke_down;
            return;
        }

        // The policy may want to try another method, which gets a controller of its own.
        const auto trial = progress.controller.rejected
                               ? std::nullopt
                               : progress.policy.trial(methods_, length, progress.radius, overhead);
        if (trial) {
            StepController fresh;
            accepted = attempt(trial->method, trial->length, fresh);
            progress.policy.note_trial(trial->method,
                                       accepted && taken() > least_share_of_trial * trial->length);
            if (progress.policy.current == trial->method) progress.controller = fresh;
        } else {
            accepted = attempt(progress.policy.current, length, progress.controller);
        }
        if (accepted) {
            const int used = trial ? trial->method : progress.policy.current;
            ++progress.steps[used];
            // The lifted unknowns belong to the step's full end, and are lost if it was cut.
            if (methods_[used]->ends_on_slow_manifold() && step_.kept_share == 1) {
                std::swap(after_.lifted, step_.lifted_end);
            } else if (after_.lifted.size() > 0) {
                after_.lifted = {};
            }
            progress.policy.note_step(methods_[used]->work(step_.length, progress.radius) +
                                          overhead,
                                      taken() / (trial ? trial->length : length));
        }
    }
    progress.time += taken();
    progress.evaluations = field_.evaluations + evaluations_offset_;
    status_ = status_after_step();
    std::swap(after_.y, step_.end);
    has_step_ = true;
}

// Fills in `step_`. Returns false if the method can take no step of this length.
template <class T> bool Path<T>::take_step(Method<T>& method, double length) {
    const typename Method<T>::Start start{before.y, velocity_, after_.progress.radius,
                                          before.lifted.size() > 0 ? &before.lifted : nullptr};
    step_.length = length, step_.kept_share = step_.corrected_from = 1;
    if (!method.begin(start, step_)) return false;
    evaluate_end();
    method.finish(start, step_);
    return true;
}

// Fills in `step_`, and returns its excess: its error over its tolerance. Returns NaN if the step
// could not be taken.
template <class T> double Path<T>::take_measured_step(Method<T>& method, double length) {
    Progress& progress = after_.progress;
    const double tolerance =
        std::max(method.step_tolerance(settings_.accuracy), finest_tolerance * field_.precision);
    if (!take_step(method, length)) return NAN;
    if (has_noise_) rounding_.assign(noise_), method.respond(length, rounding_);
    measure_.set_scales(before.y, step_.end, tolerance);
    const double excess =
        measure_.measure(step_.end, step_.error, has_noise_ ? &rounding_ : nullptr) / tolerance;
    if (measure_.rounding_mattered() || excess < resting_excess) progress.noise_due = 0;
    return excess;
}

// Tries a step by method number `which`, handles its events, and returns whether it is accepted.
template <class T> bool Path<T>::attempt(int which, double length, StepController& controller) {
    Progress& progress = after_.progress;
    Method<T>& method = *methods_[which];
    const auto& rules =
        settings_.jumps ? StepController::over_jumps : StepController::for_smooth_fields;
    const bool rejected_before = controller.rejected;
    // Over jumps the steps are short and change slowly, and measuring one costs as much as taking
    // it.
    if (settings_.jumps && !rejected_before && progress.all_steps() > steps_always_measured &&
        progress.all_steps() % steps_per_measurement != 0)
        return take_step(method, length);
    const double excess = take_measured_step(method, length);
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
        controller.proposal = std::min(
            controller.proposal, length * std::max(most_overshoot * share, least_share_after_cut));
    return true;
}

// Handles the events of an accepted step. Within a very stiff step the interpolant is off the slow
// manifold, by a distance that is within tolerance but gives forces far above the true ones. Those
// forces would set off events of their own. So such a step is not cut, but taken again up to its
// first event. Returns false if that shorter step is not accurate.
template <class T> bool Path<T>::settle(Method<T>& method) {
    const double radius = after_.progress.radius;
    const double stiffest = std::max(least_retaken_stiffness, tolerable_force / settings_.accuracy);
    for (int retakes = 0;; ++retakes) {
        const bool may_cut = !method.ends_on_slow_manifold() || step_.length * radius < stiffest ||
                             retakes == most_retakes;
        if (!may_cut) method.evaluate_on_slow_manifold(step_);
        if (field_.events()->settle(
                before.y, step_,
                {settings_.events_share * settings_.accuracy, radius, measure_.scales(), may_cut}))
            return true;
        if (!(take_measured_step(method, taken()) <= 1)) return false;
    }
}

// Adds the chord to the start, with compensated summation in float, and evaluates the field there.
template <class T> void Path<T>::evaluate_end() {
    const T *from = before.y.data(), *chord = step_.chord.data();
    T* to = step_.end.data();
    if (after_.remainder.size() == 0) {
        for_each_entry(before.y, [=](Index i) { to[i] = from[i] + chord[i]; });
    } else {
        for_each_entry(before.y, [=, owed = before.remainder.data(),
                                  dropped = after_.remainder.data()](Index i) {
            const T whole = chord[i] + owed[i];
            to[i] = from[i] + whole;
            dropped[i] = whole - (to[i] - from[i]);
        });
    }
    field_.constrain(step_.end);
    field_.evaluate(step_.end, step_.end_velocity);
}

template <class T> double Path<T>::step_work() const {
    const Progress& known = progress();
    return methods_[known.policy.current]->work(known.controller.proposal, known.radius);
}

template <class T> void Path<T>::interpolate(double time, Buffer<T>& out) const {
    if (!has_step_) return out.assign(before.y);
    if (time >= after_.progress.time) return out.assign(after_.y);
    const double share = (time - before.progress.time) / step_.length;
    step_.interpolate(before.y, std::clamp(share, 0.0, step_.kept_share), out);
}

template class Path<float>;
template class Path<double>;

} // namespace rhoflow
