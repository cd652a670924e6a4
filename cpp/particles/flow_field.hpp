// A network's gradient flow on a data set, as a field over its packed particles.
#pragma once

#include "integrate/field.hpp"
#include "particles/motion.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

template <class T> class FlowField final : public Field<T> {
  public:
    // `scale` is the natural size of a prediction.
    FlowField(const Cloud<T>& start, const Data& data, const MotionSettings& motion, double scale);

    void evaluate(const Buffer<T>& theta, Buffer<T>& velocity) override;
    void constrain(Buffer<T>& theta) const override;
    double norm(const Buffer<T>& vector) const override;
    double error_norm(const Buffer<T>& theta, Buffer<T>& error) override;

    // Fixed pseudo-random numbers for the parts that move.
    Buffer<T> any_direction() const;

    const Cloud<T>& cloud;
    const ActivationTable<T>* activation = nullptr; // the caller sets it before each use

  private:
    const OwnedMotion<T> motion_;
    const double scale_, start_size_;
    Sweep<T> velocity_sweep_, prediction_sweep_;
    Buffer<T> predictions_, moved_predictions_;
};

} // namespace rhoflow
