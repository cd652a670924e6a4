#include "integrate/error_measure.hpp"

#include <cmath>

namespace rhoflow {

namespace {

// The weight of the state's relative error, where the predictions' has weight 1.
constexpr double state_weight = 0.3;
// A part that starts at 0 is measured against this share of a typical part.
constexpr double share_for_zero_start = 1e-3;
// Events depend on a part's direction however small the part is. So with events, a step's error may
// be at most this share of the part's size at the step's end. Otherwise a decaying part could
// change sign.
constexpr double coarsest_with_events = 0.03;
// `Field::largest_scale` may lower a part's scale to this share of its size, and no further.
constexpr double least_share_of_size = 0.01;
// An error of up to this many times a sample of the rounding error counts as rounding.
constexpr double rounding_margin = 4;
// Rounding has mattered if discounting it lowers the error to below this share.
constexpr double noticeable_discount = 0.9;
// The quick test for rest uses one sample, so it allows this factor more than the full test.
constexpr double quick_test_margin = 100;
// A finite difference multiplies an error by at most this, which a float can hold.
constexpr double most_gain = 1e30;
// With several samples, it is unlikely that any of thousands of parts draws only small ones.
constexpr int samples_for_rest = 4;
constexpr double dead_logarithm = -100; // a mass of e^-100 moves no prediction

double square(double value) { return value * value; }

} // namespace

template <class T> template <class Entry> double ErrorMeasure<T>::over_parts(Entry entry) const {
    return field_.sum_over_ranks(sum_of(field_.part_count, entry));
}

template <class T>
template <class Entry>
double ErrorMeasure<T>::over_logarithms(Entry entry) const {
    const Index first = field_.logarithms.begin, end = field_.logarithms.end;
    if (first == end) return 0;
    return field_.sum_over_ranks(sum_of(end - first, [&](Index i) { return entry(first + i); }));
}

template <class T>
ErrorMeasure<T>::ErrorMeasure(Field<T>& field, const Buffer<T>& start, double depth)
    : field_(field), floors_(field.part_count), scales_(field.part_count),
      squares_(field.part_count), other_squares_(field.part_count) {
    const double parts = field.sum_over_ranks(double(field.part_count));
    count_ = parts + over_logarithms([](Index) { return 1.0; });
    const double size = parts_length(start), typical = size > 0 ? size / std::sqrt(parts) : 1;
    for_each_entry(floors_, [&](Index p) {
        floors_[p] =
            squares_[p] > 0 ? depth * std::sqrt(squares_[p]) : share_for_zero_start * typical;
    });
}

template <class T> double ErrorMeasure<T>::parts_length(const Buffer<T>& vector) {
    field_.part_squares(vector, squares_);
    return std::sqrt(over_parts([&](Index p) { return squares_[p]; }));
}

template <class T> double ErrorMeasure<T>::length(const Buffer<T>& vector) {
    const double logarithms = over_logarithms([&](Index i) { return square(vector[i]); });
    return std::sqrt(square(parts_length(vector)) + logarithms);
}

template <class T>
void ErrorMeasure<T>::set_scales(const Buffer<T>& from, const Buffer<T>& to, double tolerance) {
    field_.part_squares(from, other_squares_);
    size_ = parts_length(to);
    const double most_inflation =
        field_.events() ? std::max(coarsest_with_events / tolerance, 1.0) : INFINITY;
    for_each_entry(scales_, [&](Index p) {
        const double size = std::sqrt(std::max(squares_[p], other_squares_[p]));
        const double last_size = squares_[p] > 0 ? std::sqrt(squares_[p]) : size;
        const double ceiling = last_size > 0 ? most_inflation * last_size : INFINITY;
        const double limit = std::max(field_.largest_scale(p), least_share_of_size * size);
        scales_[p] = std::min({std::max(size, floors_[p]), ceiling, limit});
    });
}

template <class T>
double ErrorMeasure<T>::measure(const Buffer<T>& to, Buffer<T>& error, Buffer<T>* rounding) {
    // The parts' relative error, after `margin` times the rounding error is taken from each.
    const auto state_error = [&](double margin) {
        const double parts = over_parts([&](Index p) {
            if (margin == 0) return squares_[p] / square(scales_[p]);
            const double real = std::sqrt(squares_[p]) - margin * std::sqrt(other_squares_[p]);
            return square(std::max(real, 0.0) / scales_[p]);
        });
        const double logarithms = over_logarithms([&](Index i) {
            const double discount = margin == 0 ? 0 : margin * std::abs((*rounding)[i]);
            const double real = std::abs(error[i]) - discount;
            return square(std::max(real, 0.0) / std::max<double>(std::abs(to[i]), 1));
        });
        return state_weight * std::sqrt((parts + logarithms) / count_);
    };
    field_.part_squares(error, squares_);
    const double in_state = state_error(0);
    if (!std::isfinite(in_state + size_)) return NAN;
    if (rounding) field_.part_squares(*rounding, other_squares_);
    const double really_in_state = rounding ? state_error(rounding_margin) : in_state;

    const Buffer<T>& predictions = field_.last_predictions(to);
    const double in_predictions = effect(to, predictions, error);
    const double forgiven = rounding ? rounding_margin * effect(to, predictions, *rounding) : 0;
    const double total = std::hypot(really_in_state, std::max(in_predictions - forgiven, 0.0));
    rounding_mattered_ = total < noticeable_discount * std::hypot(in_state, in_predictions);
    return total;
}

// Returns the relative change in the predictions that `error` makes at y. It uses a finite
// difference, for which a small error is first scaled up to well above rounding.
template <class T>
double ErrorMeasure<T>::effect(const Buffer<T>& y, const Buffer<T>& predictions, Buffer<T>& error) {
    field_.part_squares(error, squares_);
    const double relative =
        std::sqrt((over_parts([&](Index p) { return squares_[p] / square(scales_[p]); }) +
                   over_logarithms([&](Index i) { return square(error[i]); })) /
                  count_);
    if (relative == 0) return 0;
    const double gain = std::clamp(4 * std::sqrt(field_.precision) / relative, 1.0, most_gain);
    for_each_entry(y, [gain = T(gain), e = error.data(), at = y.data()](Index i) {
        e[i] = at[i] + gain * e[i];
    });
    const Index count = predictions.size();
    if (moved_predictions_.size() != count) moved_predictions_ = Buffer<T>(count);
    field_.predict(error, moved_predictions_);
    const auto root_mean_square = [count](auto entry) {
        return std::sqrt(sum_of(count, [&](Index i) { return square(entry(i)); }) / double(count));
    };
    double scale = field_.prediction_scale;
    if (field_.predictions_grow)
        scale = std::max(scale, root_mean_square([&](Index i) { return predictions[i]; }));
    return root_mean_square(
               [&](Index i) { return double(moved_predictions_[i]) - predictions[i]; }) /
           (gain * scale);
}

template <class T>
bool ErrorMeasure<T>::is_at_rest(const Buffer<T>& y, const Buffer<T>& velocity, double radius,
                                 FunctionRef<const Buffer<T>&(int)> noise) {
    // Most flows are far from rest, which the lengths of the whole vectors show at less cost.
    const double dying_speed = field_.precision * radius;
    const double floors = std::sqrt(over_parts([&](Index p) { return square(floors_[p]); }));
    const double allowed =
        quick_test_margin * rounding_margin * parts_length(noise(0)) + dying_speed * floors;
    if (!(parts_length(velocity) <= allowed)) return false;

    // The full test compares each part's speed with the largest of several samples of its noise.
    const Index first = field_.logarithms.begin;
    Buffer<double> in_parts(field_.part_count, 0), in_logarithms(field_.logarithms.end - first, 0);
    for (int sample = 1; sample <= samples_for_rest; ++sample) {
        const Buffer<T>& drawn = noise(sample);
        field_.part_squares(drawn, squares_);
        for_each_entry(in_parts,
                       [&](Index p) { in_parts[p] = std::max(in_parts[p], squares_[p]); });
        for_each_entry(in_logarithms, [&](Index i) {
            in_logarithms[i] = std::max(in_logarithms[i], square(drawn[first + i]));
        });
    }
    field_.part_squares(velocity, squares_);
    field_.part_squares(y, other_squares_);
    const double moving_parts = over_parts([&](Index p) {
        const bool has_died = other_squares_[p] < square(floors_[p]) &&
                              squares_[p] <= square(dying_speed * floors_[p]);
        return has_died || squares_[p] <= square(rounding_margin) * in_parts[p] ? 0.0 : 1.0;
    });
    const double moving_logarithms = over_logarithms([&](Index i) {
        const bool has_died = y[i] < dead_logarithm && velocity[i] < 0;
        const double limit = square(rounding_margin) * in_logarithms[i - first];
        return has_died || square(velocity[i]) <= limit ? 0.0 : 1.0;
    });
    return moving_parts + moving_logarithms == 0;
}

template class ErrorMeasure<float>;
template class ErrorMeasure<double>;

} // namespace rhoflow
