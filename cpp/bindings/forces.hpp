// Forces for SGD, from data or from Python's own formulas.
#pragma once

#include <variant>

#include "bindings/bindings.hpp"
#include "particles/forces.hpp"

namespace rhoflow {

struct Formulas {
    py::function velocity; // (theta, a batch's rows or None) -> like theta
    Index rows;
};

using Source = std::variant<const PythonData*, const Formulas*>;

template <class T> class PythonForces final : public Forces<T> {
  public:
    using typename Forces<T>::Request, typename Forces<T>::Sink;

    PythonForces(const Cloud<T>& cloud, const Formulas& formulas, Order order, std::uint64_t seed,
                 Index batch)
        : cloud_(cloud), formulas_(formulas),
          order_(order, std::max<Index>(formulas.rows, 1), seed), batch_(batch),
          packed_(cloud.theta.size()) {}

    Score velocities(const Request& request, Sink sink) override {
        {
            const py::gil_scoped_acquire held;
            py::object rows = py::none();
            if (batch_ > 0) {
                Array<Index> chosen(batch_);
                order_.fill(request.position, batch_, chosen.mutable_data());
                rows = chosen;
            }
            const py::array_t<T, py::array::c_style | py::array::forcecast> velocity =
                formulas_.velocity(unpacked(cloud_, request.theta), rows);
            require(velocity.size() == cloud_.shape.width * cloud_.shape.parameters(),
                    "a formula gave an array of the wrong size");
            cloud_.pack(velocity.data(), packed_.data());
        }
        cloud_.for_each_block(
            [&](Index block) { sink(block, &packed_[block * cloud_.block_entries]); });
        // The velocity stands in for the predictions as the sign of a blow-up.
        return {0, 0, std::abs(double(packed_[0]))};
    }

  private:
    const Cloud<T>& cloud_;
    const Formulas& formulas_;
    SampleOrder order_;
    const Index batch_;
    Buffer<T> packed_;
};

// A batch of 0 is all the data. The source must outlive the forces.
template <class T>
std::unique_ptr<Forces<T>> forces_of(const Cloud<T>& cloud, Source source, Order order,
                                     std::uint64_t seed, Index batch, bool inner) {
    if (const auto* formulas = std::get_if<const Formulas*>(&source))
        return std::make_unique<PythonForces<T>>(cloud, **formulas, order, seed, batch);
    const Data& data = std::get<const PythonData*>(source)->checked(cloud.shape);
    return std::make_unique<DataForces<T>>(cloud, SampleStream{data, order, seed},
                                           batch ? batch : data.samples, inner);
}

} // namespace rhoflow
