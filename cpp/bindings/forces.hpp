// `PythonForces`, which gives SGD its velocities from an objective's own formulas in Python.
#pragma once

#include "bindings/bindings.hpp"
#include "particles/forces.hpp"

namespace rhoflow {

struct Formulas {
    // Takes theta, (width, parameters), and the numbers of a batch's samples. Returns the
    // velocities, in the shape of theta.
    py::function velocity;
    Index samples; // how many there are to choose from
};

// The cloud and the formulas must outlive it.
template <class T> class PythonForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    PythonForces(const Cloud<T>& cloud, const Formulas& formulas, Order order, std::uint64_t seed,
                 Index batch)
        : cloud_(cloud), formulas_(formulas),
          order_(order, std::max<Index>(formulas.samples, 1), seed), batch_(batch),
          packed_(cloud.theta.size()) {}

    Score velocities(const Request& request, Sink sink) override {
        {
            const py::gil_scoped_acquire held;
            Array<Index> chosen(batch_);
            order_.fill(request.position, batch_, chosen.mutable_data());
            const py::array_t<T, py::array::c_style | py::array::forcecast> velocity =
                formulas_.velocity(unpacked(cloud_, request.theta), chosen);
            require(velocity.size() == cloud_.shape.width * cloud_.shape.parameters(),
                    "a formula gave an array of the wrong size");
            cloud_.pack(velocity.data(), packed_.data());
        }
        cloud_.for_each_block(
            [&](Index block) { sink(block, &packed_[block * cloud_.block_entries]); });
        // The formulas give no predictions, so one entry of the velocity serves to show a blow-up.
        return {.loss = 0, .correct = 0, .magnitude = std::abs(double(packed_[0]))};
    }

  private:
    const Cloud<T>& cloud_;
    const Formulas& formulas_;
    SampleOrder order_;
    const Index batch_;
    Buffer<T> packed_; // the velocities
};

} // namespace rhoflow
