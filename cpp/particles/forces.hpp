// Whatever gives SGD its velocities: data through the tile kernel, or the host's own formulas.
#pragma once

#include "particles/sweep.hpp"

namespace rhoflow {

template <class T> class Forces {
  public:
    using Request = Sweep<T>::Request;
    using Sink = Sweep<T>::Sink;

    virtual ~Forces() = default;

    // The velocities of a always, and of w and b if they move.
    virtual Score velocities(const Request& request, Sink sink) = 0;
};

template <class T> class DataForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    DataForces(const Cloud<T>& cloud, const SampleStream& samples, Index batch, bool inner)
        : sweep_(cloud, samples, batch, inner ? PullBack::all : PullBack::outer) {}

    Score velocities(const Request& request, Sink sink) override {
        return sweep_.run(request, sink);
    }

  private:
    Sweep<T> sweep_;
};

} // namespace rhoflow
