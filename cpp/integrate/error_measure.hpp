// The norm in which a step's error is measured, and the test of whether a flow has come to rest.
//
// The error in the predictions counts most, since at large alpha the weights hardly move. The error
// in the state counts too, since an error that does not show in the predictions now can decide them
// later. Each part is measured against its own size, called its scale, so that a large part does
// not hide a small one that is about to grow.
#pragma once

#include "integrate/field.hpp"

namespace rhoflow {

template <class T> class ErrorMeasure {
  public:
    // A part that shrinks is measured against its own size until that falls to `depth` times its
    // size in `start`. That lower limit is called the part's floor.
    ErrorMeasure(Field<T>& field, const Buffer<T>& start, double depth);

    // Sets each part's scale from the two ends of a step that has this tolerance. `to` must be the
    // state last evaluated.
    void set_scales(const Buffer<T>& from, const Buffer<T>& to, double tolerance);
    const Buffer<double>& scales() const { return scales_; }

    // Returns the relative size of `error`, an error in the state `to`, or NaN if either is not
    // finite. It combines the root mean square errors of the parts and of the predictions.
    // `rounding`, unless it is null, is an error that rounding alone makes; a few times that much
    // is discounted, since no step avoids it. Both `error` and `rounding` are overwritten.
    double measure(const Buffer<T>& to, Buffer<T>& error, Buffer<T>* rounding);
    // Returns the relative change in the predictions when `change`, which is overwritten, is added
    // to `to`.
    double effect_on_predictions(const Buffer<T>& to, Buffer<T>& change) {
        return effect(to, field_.last_predictions(to), change);
    }
    // Whether the discount for rounding noticeably lowered the last result of `measure`.
    bool rounding_mattered() const { return rounding_mattered_; }

    // Whether each part's velocity at y is no larger than its rounding error. Parts that have
    // decayed to nothing are excused. `noise(k)` returns sample k of that rounding error, and
    // `radius` is the Jacobian's spectral radius.
    bool is_at_rest(const Buffer<T>& y, const Buffer<T>& velocity, double radius,
                    FunctionRef<const Buffer<T>&(int sample)> noise);

    // The Euclidean length of a vector, first without its logarithms and then with them.
    double parts_length(const Buffer<T>& vector);
    double length(const Buffer<T>& vector);

  private:
    double effect(const Buffer<T>& y, const Buffer<T>& predictions, Buffer<T>& change);
    // The sums of entry(index) over all parts, and over all logarithms, on all ranks.
    template <class Entry> double over_parts(Entry entry) const;
    template <class Entry> double over_logarithms(Entry entry) const;

    Field<T>& field_;
    Buffer<double> floors_, scales_, squares_, other_squares_; // one entry for each part
    Buffer<T> moved_predictions_;
    double count_;    // the number of parts and logarithms, on all ranks
    double size_ = 0; // the length of the state that `set_scales` was last given as `to`
    bool rounding_mattered_ = false;
};

} // namespace rhoflow
