// Forces for the steppers, from data or from Python's own formulas.
#pragma once

#include <variant>

#include "bindings/bindings.hpp"
#include "particles/forces.hpp"

namespace rhoflow {

struct Formulas {
    py::function velocity; // (theta, mass, a batch's rows or None) -> like theta
    py::function predict;  // (theta, mass) -> `predictions` numbers
    Index predictions, rows;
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

    Score pull(const Request& request, Sink sink) override {
        {
            const py::gil_scoped_acquire held;
            py::object rows = py::none();
            if (batch_ > 0) {
                Array<Index> chosen(batch_);
                order_.fill(request.position, batch_, chosen.mutable_data());
                rows = chosen;
            }
            const auto velocity =
                call(formulas_.velocity, cloud_.shape.width * cloud_.shape.rows(), request, rows);
            cloud_.pack(velocity.data(), packed_.data());
        }
        cloud_.for_each_block(
            [&](Index block) { sink(block, &packed_[block * cloud_.block_entries]); });
        // The velocity stands in for the predictions as the sign of a blow-up.
        return {0, 0, std::abs(double(packed_[0]))};
    }

    Index prediction_count() const override { return formulas_.predictions; }
    void predict(const Request& request) override {
        const py::gil_scoped_acquire held;
        const auto predictions = call(formulas_.predict, formulas_.predictions, request);
        std::copy_n(predictions.data(), predictions.size(), request.predictions);
    }
    bool predicts_while_pulling() const override { return false; }

  private:
    template <class... More>
    auto call(const py::function& function, Index size, const Request& request,
              const More&... more) const {
        const py::array_t<T, py::array::c_style | py::array::forcecast> result =
            function(unpacked(cloud_, request.theta), masses(cloud_, request.weight), more...);
        require(result.size() == size, "a formula gave an array of the wrong size");
        return result;
    }

    const Cloud<T>& cloud_;
    const Formulas& formulas_;
    RowOrder order_;
    const Index batch_;
    const Buffer<T> packed_;
};

// A batch of 0 is all the data. The source must outlive the forces.
template <class T>
std::unique_ptr<Forces<T>> forces_of(const Cloud<T>& cloud, Source source, Order order,
                                     std::uint64_t seed, Index batch, bool inner) {
    if (const auto* formulas = std::get_if<const Formulas*>(&source))
        return std::make_unique<PythonForces<T>>(cloud, **formulas, order, seed, batch);
    const Data& data = std::get<const PythonData*>(source)->checked(cloud.shape);
    return std::make_unique<DataForces<T>>(cloud, Samples{data, order, seed},
                                           batch ? batch : data.rows, inner);
}

} // namespace rhoflow
