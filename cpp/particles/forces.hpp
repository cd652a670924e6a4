// Whatever gives a cloud its velocities: data through the tile kernel, or the host's own formulas.
#pragma once

#include <optional>

#include "particles/sweep.hpp"

namespace rhoflow {

template <class T> class Forces {
  public:
    using Request = Sweep<T>::Request;
    using Sink = Sweep<T>::Sink;

    virtual ~Forces() = default;

    // The velocities of a always, and of w and b if they move.
    virtual Score pull(const Request& request, Sink sink) = 0;

    // Numbers whose root mean square change is that of the network's predictions.
    virtual Index prediction_count() const = 0;
    virtual void predict(const Request& request) = 0;
    virtual bool predicts_while_pulling() const = 0;
};

template <class T> class DataForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    DataForces(const Cloud<T>& cloud, const Samples& samples, Index batch, bool inner)
        : cloud_(cloud), data_(samples.data),
          pull_(cloud, samples, batch, inner ? Pull::all : Pull::outer) {}

    Score pull(const Request& request, Sink sink) override { return pull_.run(request, sink); }

    Index prediction_count() const override { return data_.rows * cloud_.shape.outputs; }
    void predict(const Request& request) override {
        if (!predict_) predict_.emplace(cloud_, Samples{data_}, data_.rows, Pull::none);
        predict_->run(request);
    }
    bool predicts_while_pulling() const override { return true; }

  private:
    const Cloud<T>& cloud_;
    const Data data_;
    Sweep<T> pull_;
    std::optional<Sweep<T>> predict_;
};

} // namespace rhoflow
