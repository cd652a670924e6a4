// `Forces`, the interface from which SGD gets its velocities, and its implementation for a data
// set.
//
// The other implementation, in bindings/forces.hpp, calls an objective's own formulas in Python.
#pragma once

#include <stdexcept>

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

    // The same for massless particles at the packed positions `probes`, one for each particle. The
    // residuals are still those of the network in `request`. Only a data set can do this.
    virtual Score velocities_at(const T* /*probes*/, const Request&, Sink) {
        throw std::invalid_argument("these forces act only on the network's own particles");
    }
};

// Runs the tile kernel on batches of `batch` samples.
template <class T> class DataForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    DataForces(const Cloud<T>& cloud, const SampleStream& samples, Index batch, PullBack columns)
        : sweep_(cloud, samples, batch, columns), forward_(cloud, samples, batch, PullBack::none),
          backward_(cloud, samples, batch, columns, Forward::skip),
          prediction_count_(batch * cloud.shape.outputs) {}

    Score velocities(const Request& request, Sink sink) override {
        return sweep_.run(request, sink);
    }

    Score velocities_at(const T* probes, const Request& request, Sink sink) override {
        if (predictions_.size() == 0) predictions_ = Buffer<T>(prediction_count_);
        Request clean = request, probing = request;
        clean.predictions = predictions_.data();
        const Score score = forward_.run(clean);
        probing.theta = probes, probing.given_predictions = predictions_.data();
        backward_.run(probing, sink);
        return score;
    }

  private:
    Sweep<T> sweep_;
    // These serve `velocities_at`, and take no memory until it is called.
    Sweep<T> forward_, backward_;
    const Index prediction_count_;
    Buffer<T> predictions_;
};

} // namespace rhoflow
