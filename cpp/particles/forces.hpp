// `Forces`, the interface from which SGD gets its velocities, and its implementation for a data
// set.
//
// The other implementation, in bindings/forces.hpp, calls an objective's own formulas in Python.
#pragma once

#include "particles/sweep.hpp"

namespace rhoflow {

template <class T> class Forces {
  public:
    using Request = Sweep<T>::Request;
    using Sink = Sweep<T>::Sink;

    virtual ~Forces() = default;

    // Works out the particles' velocities on one batch.
    //
    // `request` gives the packed particles, the activation and the batch's position in the stream
    // of samples. `sink` is called once for each block, perhaps on several threads at once, with
    // that block's velocity as [column][lane]. The columns of a are always right, and those of w
    // and b are if either moves. The sink may overwrite the velocity, and move that block's
    // particles.
    //
    // Returns a score whose `magnitude` is NaN or above `blow_up_limit` if the network has blown
    // up. SGD reads nothing else of it.
    virtual Score velocities(const Request& request, Sink sink) = 0;
};

// Runs the tile kernel on batches of `batch` samples.
template <class T> class DataForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    DataForces(const Cloud<T>& cloud, const SampleStream& samples, Index batch, PullBack columns)
        : sweep_(cloud, samples, batch, columns) {}

    Score velocities(const Request& request, Sink sink) override {
        return sweep_.run(request, sink);
    }

  private:
    Sweep<T> sweep_;
};

} // namespace rhoflow
