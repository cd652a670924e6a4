// The right-hand side of dy/dt = F(y), with all that a stepper needs to know about it.
#pragma once

#include "parallel/buffer.hpp"

namespace rhoflow {

template <class T> class Field {
  public:
    virtual ~Field() = default;

    virtual void evaluate(const Buffer<T>& y, Buffer<T>& velocity) = 0;

    // Moves y back onto the set where the flow lives.
    virtual void constrain(Buffer<T>& y) const = 0;

    // A norm in which the Jacobian of F is near to symmetric.
    virtual double norm(const Buffer<T>& vector) const = 0;

    // How much an error in y matters, relative to the size of the answer. y is the state last
    // evaluated, and `error` may be overwritten.
    virtual double error_norm(const Buffer<T>& y, Buffer<T>& error) = 0;
};

} // namespace rhoflow
