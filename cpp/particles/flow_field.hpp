// A network's gradient flow, as a field over its packed particles.
//
// With birth and death, the state goes on with one more number q for each particle, whose mass is
// its first mass times q^2. That keeps masses from going negative.
#pragma once

#include "integrate/field.hpp"
#include "particles/forces.hpp"
#include "particles/motion.hpp"

namespace rhoflow {

template <class T> class FlowField final : public Field<T> {
  public:
    // `scale` is the natural size of a prediction.
    FlowField(const Cloud<T>& start, std::unique_ptr<Forces<T>> forces,
              const MotionSettings& motion, double birth_death, double scale);

    void evaluate(const Buffer<T>& state, Buffer<T>& velocity) override;
    void constrain(Buffer<T>& state) const override;
    double norm(const Buffer<T>& vector) const override;
    double error_norm(const Buffer<T>& state, Buffer<T>& error) override;

    Buffer<T> start() const;
    // Fixed pseudo-random numbers for the parts that move.
    Buffer<T> any_direction() const;
    // alpha * mass, [block][lane]; valid until the next call.
    const T* weights(const Buffer<T>& state);

    const Cloud<T>& cloud;
    const ActivationTable<T>* activation = nullptr; // the caller sets it before each use

  private:
    Forces<T>::Request request(const Buffer<T>& state, T* predictions);
    void add_birth_death(const Buffer<T>& state, Buffer<T>& velocity) const;
    template <class Entry> double over_particles(Entry entry) const;

    const std::unique_ptr<Forces<T>> forces_;
    const OwnedMotion<T> motion_;
    const double birth_death_, scale_, start_size_;
    Buffer<T> weights_, predictions_, moved_predictions_;
};

} // namespace rhoflow
