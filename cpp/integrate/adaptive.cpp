#include "integrate/adaptive.hpp"

#include <limits>

#include "integrate/chebyshev.hpp"
#include "integrate/three_eighths.hpp"

namespace rhoflow {

template <class T>
AdaptiveStepper<T>::AdaptiveStepper(Field<T>& field, const Buffer<T>& start, Buffer<T> direction,
                                    Tolerances tolerances)
    : carry{{tolerances}}, direction(std::move(direction)), field_(field),
      start_size_(field.norm(start)) {
    y.assign(start);
    for (Buffer<T>* work : {&velocity_, &other_y_, &other_velocity_, &increment_, &older_increment_,
                            &next_direction_})
        *work = Buffer<T>(start.size());
    if (sizeof(T) == 4)
        remainder = Buffer<T>(start.size(), 0), next_remainder_ = Buffer<T>(start.size());
}

template <class T> void AdaptiveStepper<T>::step() {
    Carry next = carry;
    has_before_ = false;
    if (next.steps == 0) field_.evaluate(y, velocity_), ++next.evaluations;
    bool estimated = false;
    do {
        if (!estimated && next.evaluations >= next.radius_due)
            estimate_radius(next), estimated = true;
    } while (!attempt(next));

    carry = next, has_before_ = true;
    std::swap(y, other_y_);
    std::swap(velocity_, other_velocity_);
    std::swap(remainder, next_remainder_);
    if (estimated) std::swap(direction, next_direction_);
}

template <class T> void AdaptiveStepper<T>::resume(Buffer<T> before) {
    field_.evaluate(y, velocity_);
    if (!(has_before_ = before.size() > 0)) return;
    other_y_ = std::move(before);
    field_.evaluate(other_y_, other_velocity_);
}

// The Jacobian's spectral radius, by power iteration on differences of the field. It starts from
// where the last one ended, so one or two evaluations are usually enough.
template <class T> void AdaptiveStepper<T>::estimate_radius(Carry& next) {
    const double size = std::max(field_.norm(y), 1e-6 * start_size_); // y may decay to nothing
    const double distance = (sizeof(T) == 4 ? 3e-4 : 1e-8) * (size > 0 ? size : 1);
    next_direction_.assign(direction);
    // The fourth order needs only a rough one: its error estimate sees an instability in time.
    for (int left = next.control.order == 4 ? 3 : 20; left > 0; --left) {
        // An entry that rests at exactly 0 may sit on a kink, which the flow never leaves.
        for_each_entry(y, [v = next_direction_.data(), at = y.data(), f = velocity_.data()](
                              Index i) { v[i] = at[i] == 0 && f[i] == 0 ? 0 : v[i]; });
        const double length = field_.norm(next_direction_);
        for_each_entry(y, [scale = T(length > 0 ? distance / length : 0), probe = other_y_.data(),
                           at = y.data(), v = next_direction_.data()](Index i) {
            probe[i] = at[i] + scale * v[i];
        });
        field_.evaluate(other_y_, next_direction_);
        ++next.evaluations;
        for_each_entry(
            y, [v = next_direction_.data(), f = velocity_.data()](Index i) { v[i] -= f[i]; });

        const double before = std::exchange(next.radius, field_.norm(next_direction_) / distance);
        if (!std::isfinite(next.radius)) throw Breakdown{};
        if (next.radius == 0) next_direction_.assign(direction); // a flat field points nowhere
        if (std::abs(next.radius - before) <= 0.02 * next.radius) break;
    }
    next.radius_due = next.evaluations + 50;
}

template <class T> bool AdaptiveStepper<T>::attempt(Carry& next) {
    StepControl& control = next.control;
    const double radius = 1.2 * next.radius; // power iteration comes from below
    if (control.step == 0)
        control.step = std::pow(control.tolerance(), control.order == 4 ? 1.0 / 4 : 1.0 / 3) /
                       std::max(radius, 1e-3);

    // Rounding errors grow as the square of the number of stages.
    const double precision = control.tolerances.second / std::numeric_limits<T>::epsilon();
    const double most_stages = std::clamp(4 * std::sqrt(precision), 16.0, 2000.0);
    const int order = control.order;
    const double longest =
        (order == 4 ? ThreeEighths::reach : Chebyshev::reach(order, most_stages)) / radius;
    const double step =
        std::min({control.step, longest, double(std::numeric_limits<T>::max()) / 8});
    if (!(step > 1e-15 * next.time && step > std::numeric_limits<T>::min())) throw Breakdown{};

    const Index stages =
        order == 4 ? ThreeEighths::stages : Chebyshev::stages_for(order, step * radius);
    if (order == 4) {
        ThreeEighths::take(field_, step, y, velocity_, other_y_, other_velocity_, increment_,
                           older_increment_);
    } else {
        take_chebyshev_stages(order, stages, step);
    }
    arrive();
    next.evaluations += stages;

    double error = order == 2 ? trapezoid_error(step) : 0, second_error = error;
    if (order == 4) {
        ThreeEighths::finish_error(step, other_velocity_, older_increment_);
        error = field_.error_norm(other_y_, older_increment_);
        // A second-order step's own error would add 0.8 times as much again.
        second_error = step == longest && control.in_order % 2 ? 1.8 * trapezoid_error(step) : NAN;
    }
    if (control.wants_travel(stages)) {
        for_each_entry(y, [d = increment_.data()](Index i) { d[i] = -d[i]; });
        const double travel = field_.error_norm(other_y_, increment_);
        if (order == 1) error = travel;
        if (order == 1 || error <= 4 * control.tolerance()) control.note_travel(travel, step);
    }
    const bool far_off = !(error < 30 * control.tolerance());
    if (!control.accepts(error, second_error, step, radius)) {
        ++next.rejections;
        if (far_off) next.radius_due = 0; // perhaps it was unstable
        return false;
    }
    if (order == 4 && control.order < 4) next.radius_due = 0;
    next.time += next.last_step = step;
    ++next.steps;
    return true;
}

template <class T>
void AdaptiveStepper<T>::take_chebyshev_stages(int order, Index stages, double step) {
    Chebyshev method(order, stages);
    const T *start = y.data(), *first = velocity_.data(), *velocity = other_velocity_.data();
    T* stage = other_y_.data();
    for_each_entry(y, [=, size = T(step * method.first()), d = increment_.data(),
                       older = older_increment_.data()](Index i) {
        older[i] = 0;
        stage[i] = start[i] + (d[i] = size * first[i]);
    });
    for (Index j = 2; j <= stages; ++j) {
        field_.evaluate(other_y_, other_velocity_);
        const Chebyshev::Stage weights = method.next();
        std::swap(increment_, older_increment_);
        for_each_entry(y, [=, mu = T(weights.latest), nu = T(weights.older),
                           gain = T(step * weights.velocity),
                           first_gain = T(step * weights.first_velocity), d = increment_.data(),
                           latest = older_increment_.data()](Index i) {
            d[i] = mu * latest[i] + nu * d[i] + (gain * velocity[i] + first_gain * first[i]);
            stage[i] = start[i] + d[i];
        });
    }
}

template <class T> void AdaptiveStepper<T>::arrive() {
    for_each_entry(remainder, [start = y.data(), stage = other_y_.data(), d = increment_.data(),
                               before = remainder.data(), after = next_remainder_.data()](Index i) {
        const T whole = d[i] + before[i];
        stage[i] = start[i] + whole;
        after[i] = whole - (stage[i] - start[i]);
    });
    field_.constrain(other_y_);
    field_.evaluate(other_y_, other_velocity_);
}

// 4/5 of the step's difference from the trapezoidal rule.
template <class T> double AdaptiveStepper<T>::trapezoid_error(double step) {
    for_each_entry(y,
                   [weight = T(0.4 * step), error = older_increment_.data(), d = increment_.data(),
                    before = velocity_.data(), after = other_velocity_.data()](Index i) {
                       error[i] = weight * (before[i] + after[i]) - T(0.8) * d[i];
                   });
    return field_.error_norm(other_y_, older_increment_);
}

template <class T> void AdaptiveStepper<T>::interpolate(double time, Buffer<T>& out) const {
    if (time >= carry.time || !has_before_) return out.assign(y);
    const double h = carry.last_step, s = std::max(0.0, 1 - (carry.time - time) / h);
    for_each_entry(y, [chord = T(s * s * (3 - 2 * s)), leaving = T(h * s * (1 - s) * (1 - s)),
                       arriving = T(h * s * s * (s - 1)), out = out.data(), y0 = other_y_.data(),
                       y1 = y.data(), f0 = other_velocity_.data(), f1 = velocity_.data()](Index i) {
        out[i] = y0[i] + (chord * (y1[i] - y0[i]) + (leaving * f0[i] + arriving * f1[i]));
    });
    field_.constrain(out);
}

template class AdaptiveStepper<float>;
template class AdaptiveStepper<double>;

} // namespace rhoflow
