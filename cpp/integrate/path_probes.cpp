// What a path measures between its steps: the field's stiffness, its rounding error and its speed.
#include "integrate/path.hpp"
#include "integrate/probes.hpp"

namespace rhoflow {

namespace {

constexpr double radius_margin = 1.25;       // power iteration approaches the radius from below
constexpr Index evaluations_per_radius = 60; // between two estimates of the radius
// The rounding error is measured once in this many steps, or at every step while it matters.
constexpr Index steps_per_noise = 12;
// Each step has this many numbers for its samples of noise, so that no two steps share one.
constexpr Index draws_per_step = 8;
// The state may decay to nothing, so probes take it to keep this share of its first length.
constexpr double least_probed_share = 1e-6;

} // namespace

template <class T> void Path<T>::estimate_radius() {
    Progress& progress = after_.progress;
    // A state that begins at 0 has no size, and is probed as if it had size 1.
    const double size =
        std::max(measure_.parts_length(before.y), least_probed_share * start_length_);
    after_.direction.assign(before.direction);
    progress.radius = radius_margin *
                      spectral_radius(field_, measure_, before.y, velocity_, size > 0 ? size : 1,
                                      progress.radius / radius_margin, after_.direction, step_.end);
    progress.radius_due = field_.evaluations + evaluations_offset_ + evaluations_per_radius;
    has_radius_ = true;
}

// Draws the sample of rounding error by which this step's error is discounted, and notes whether
// the velocity is within rounding.
template <class T> void Path<T>::measure_rounding() {
    Progress& progress = after_.progress;
    if (noise_.size() == 0) noise_ = Buffer<T>(before.y.size());
    const auto draw = [&](int sample) -> const Buffer<T>& {
        draw_rounding_noise(field_, before.y, velocity_,
                            draws_per_step * progress.all_steps() + sample + 1, noise_, step_.end);
        return noise_;
    };
    const bool quiet = measure_.is_at_rest(before.y, velocity_, progress.radius, draw);
    progress.quiet_steps = quiet ? progress.quiet_steps + 1 : 0;
    progress.noise_due = quiet ? 0 : progress.all_steps() + steps_per_noise;
    has_noise_ = true;
}

// The velocity's size in the error norm, which is the rate at which the state changes.
template <class T> double Path<T>::relative_speed() {
    step_.error.assign(velocity_);
    measure_.set_scales(before.y, before.y, settings_.accuracy);
    return measure_.measure(before.y, step_.error, nullptr);
}

// Returns the first step's length: the time in which the state would change by its own size, times
// the share of that change which one step can make within its tolerance.
template <class T> double Path<T>::first_length(const Method<T>& method, double speed) const {
    const double tolerance = method.step_tolerance(settings_.accuracy);
    // The speed is measured over a unit of time, in which a fast-growing mass can overflow.
    const double rate = std::max(std::isfinite(speed) ? speed : 0, after_.progress.radius);
    return std::pow(tolerance, 1.0 / method.error_power()) / (rate == 0 ? 1 : rate);
}

template void Path<float>::estimate_radius();
template void Path<double>::estimate_radius();
template void Path<float>::measure_rounding();
template void Path<double>::measure_rounding();
template double Path<float>::relative_speed();
template double Path<double>::relative_speed();
template double Path<float>::first_length(const Method<float>&, double) const;
template double Path<double>::first_length(const Method<double>&, double) const;

} // namespace rhoflow
