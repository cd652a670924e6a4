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

// Calls body(i) for each entry of a state.
template <class T, class Body> void for_each_entry(const Buffer<T>& state, Body body) {
    parallel_for(state.size(), sizeof(T) / 4.0, [&](Range own) {
        const Body local = body; // a copy that no store can alias, so that the loop is vectorised
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
        for (Index i = own.begin; i < own.end; ++i) local(i);
    });
}

} // namespace rhoflow
