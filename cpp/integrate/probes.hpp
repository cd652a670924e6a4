// Two measurements that evaluate a field near a state: of its stiffness, and of its rounding error.
#pragma once

#include <cmath>

#include "integrate/error_measure.hpp"

namespace rhoflow {

// Returns the spectral radius of the Jacobian at y, where the field is `velocity`, by power
// iteration on finite differences of the field. `typical_length` is the size of the state. The
// iteration starts from `direction` and `estimate` as the last call left them, so one or two
// evaluations often suffice. It updates `direction`.
template <class T>
double spectral_radius(Field<T>& field, ErrorMeasure<T>& measure, const Buffer<T>& y,
                       const Buffer<T>& velocity, double typical_length, double estimate,
                       Buffer<T>& direction, Buffer<T>& scratch) {
    constexpr int most_iterations = 20;
    constexpr double agreement = 0.05;   // two estimates this close end the iteration
    constexpr double fresh_share = 0.03; // this much noise keeps every mode in the direction
    // A probe that leaves the field's domain is repeated at `retreat` times its distance. `caution`
    // is the product of those factors.
    constexpr double retreat = 1e-3, least_caution = 1e-20;
    // The difference must be well above rounding, and well within the range where F is linear.
    const double longest = std::sqrt(field.precision) * typical_length;
    const double shortest = std::min(1000 * field.precision * typical_length, longest);
    const double distance = std::clamp(field.finest_length / 100, shortest, longest);

    // Mix noise into the direction, in the entries that move.
    field.fill_hashed(0, scratch);
    for_each_entry(
        y, [v = scratch.data(), f = velocity.data()](Index i) { v[i] = f[i] != 0 ? v[i] : 0; });
    const double old = measure.length(direction), fresh = measure.length(scratch);
    if (fresh == 0) return 0;
    for_each_entry(y, [kept = T(old > 0 ? 1 / old : 0), added = T(fresh_share / fresh),
                       v = direction.data(),
                       more = scratch.data()](Index i) { v[i] = kept * v[i] + added * more[i]; });

    double length = measure.length(direction), caution = 1;
    for (int iteration = 0; iteration < most_iterations; ++iteration) {
        // An entry that rests at exactly 0 may sit on a kink, which the flow never leaves.
        for_each_entry(y, [gain = T(caution * distance / length), probe = scratch.data(),
                           at = y.data(), f = velocity.data(), v = direction.data()](Index i) {
            probe[i] = at[i] == 0 && f[i] == 0 ? 0 : at[i] + gain * v[i];
        });
        field.constrain(scratch);
        field.evaluate(scratch, direction);
        for_each_entry(y, [v = direction.data(), f = velocity.data()](Index i) { v[i] -= f[i]; });
        length = measure.length(direction);
        // When the parts have different units, a direction that the iteration has not yet shaped
        // can take the smaller parts out of the field's domain.
        if (!std::isfinite(length) && caution > least_caution) {
            field.fill_hashed(0, direction);
            length = measure.length(direction), caution *= retreat;
            continue;
        }
        const double before = std::exchange(estimate, length / (caution * distance));
        caution = 1;
        if (!(length > 0) || std::abs(estimate - before) <= agreement * estimate) break;
    }
    return estimate;
}

// Writes to `noise` one sample of the velocity's rounding error: its change when each entry of y
// moves at random by a few units in its last place. `draw` numbers the sample.
template <class T>
void draw_rounding_noise(Field<T>& field, const Buffer<T>& y, const Buffer<T>& velocity, Index draw,
                         Buffer<T>& noise, Buffer<T>& scratch) {
    constexpr double most_units = 4;
    const Index first = field.logarithms.begin, end = field.logarithms.end;
    field.fill_hashed(draw, scratch);
    for_each_entry(y, [&, unit = most_units * field.precision](Index i) {
        const bool is_logarithm = first <= i && i < end;
        const double size = is_logarithm ? std::max<double>(std::abs(y[i]), 1) : y[i];
        scratch[i] = T(y[i] + size * unit * scratch[i]);
    });
    field.evaluate(scratch, noise);
    for_each_entry(y, [v = noise.data(), f = velocity.data()](Index i) { v[i] -= f[i]; });
}

} // namespace rhoflow
