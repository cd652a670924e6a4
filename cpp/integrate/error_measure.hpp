// How much an error in the state matters.
//
// The predictions count most, since at large alpha the weights hardly move. The state counts too,
// since an error that the predictions do not see now can decide them later. Each part is measured
// against its own size, so that a large part does not hide a small one that is about to grow.
#pragma once

#include "integrate/field.hpp"

namespace rhoflow {

template <class T> class ErrorMeasure {
  public:
    // A part that shrinks is followed on its own scale down to `depth` times its size at the start.
    ErrorMeasure(Field<T>& field, const Buffer<T>& start, double depth);

    // Takes each part's scale from a step's two ends. The second must be the state last evaluated.
    void set_scales(const Buffer<T>& from, const Buffer<T>& to, double tolerance);
    const Buffer<double>& scales() const { return scales_; }

    // The relative size of an error in `to`, which is overwritten. `rounding`, unless it is null,
    // is an error that rounding alone makes; a few times that is forgiven, since no step avoids it.
    double measure(const Buffer<T>& to, Buffer<T>& error, Buffer<T>* rounding);
    // Its first term alone: what a change in `to`, which is overwritten, does to the predictions.
    double effect_on_predictions(const Buffer<T>& to, Buffer<T>& change) {
        return effect(to, field_.last_predictions(to), change);
    }
    bool rounding_mattered() const { return rounding_mattered_; }

    // Whether each part's velocity is within rounding, of which `noise` has some samples. Parts
    // that have died away need not be.
    bool is_at_rest(const Buffer<T>& y, const Buffer<T>& velocity, double radius,
                    FunctionRef<const Buffer<T>&(int sample)> noise);

    // The Euclidean length of a vector, without and with its logarithms.
    double parts_length(const Buffer<T>& vector);
    double length(const Buffer<T>& vector);

  private:
    double effect(const Buffer<T>& y, const Buffer<T>& predictions, Buffer<T>& change);
    template <class Entry> double over_parts(Entry entry) const;
    template <class Entry> double over_logarithms(Entry entry) const;

    Field<T>& field_;
    Buffer<double> floors_, scales_, squares_, other_squares_;
    Buffer<T> moved_predictions_;
    double count_, size_ = 0;
    bool rounding_mattered_ = false;
};

} // namespace rhoflow
