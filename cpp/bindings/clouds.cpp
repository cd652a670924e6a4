#include "bindings/bindings.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

namespace {

template <class T>
std::unique_ptr<Cloud<T>> make_cloud(const Array<T>& theta, Index outputs, bool bias, double alpha,
                                     const std::optional<Array<double>>& masses,
                                     std::shared_ptr<Ranks> ranks) {
    require(theta.ndim() == 2 && theta.shape(0) > 0 && outputs > 0 &&
                theta.shape(1) > outputs + bias && (!masses || masses->size() == theta.shape(0)),
            "malformed particles");
    const Shape shape{theta.shape(0), outputs, theta.shape(1) - outputs - bias, bias};
    const T* particles = theta.data();
    const double* mass = masses ? masses->data() : nullptr;
    return without_gil(
        [&] { return std::make_unique<Cloud<T>>(shape, alpha, particles, mass, ranks); });
}

std::shared_ptr<Ranks> make_ranks(Index first, Index width, const py::function& sum) {
    return std::make_shared<Ranks>(first, width, [sum](double* values, Index count) {
        const py::gil_scoped_acquire held;
        const Array<double> sums = sum(Array<double>(count, values));
        require(sums.size() == count, "the sums are too few or too many");
        std::copy_n(sums.data(), count, values);
    });
}

template <class T>
Sweep<T> sweep_over(const Cloud<T>& cloud, const PythonData& data, PullBack pull) {
    return Sweep<T>(cloud, {data.checked(cloud.shape)}, data.view.samples, pull,
                    pull == PullBack::none || data.view.loss != Loss::correlation);
}

template <class T>
Array<T> predict(const Cloud<T>& cloud, const ActivationTable<T>& sigma, const PythonData& data) {
    Array<T> predictions({data.view.samples, cloud.shape.outputs});
    T* out = predictions.mutable_data();
    without_gil([&] {
        sweep_over(cloud, data, PullBack::none)
            .run({.theta = cloud.theta.data(), .activation = sigma, .predictions = out});
    });
    return predictions;
}

template <class T>
std::pair<double, double> score(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                                const PythonData& data) {
    const py::gil_scoped_release released;
    const Score score =
        sweep_over(cloud, data, PullBack::none)
            .run({.theta = cloud.theta.data(), .activation = sigma, .with_loss = true});
    return {score.loss, score.correct};
}

template <class T>
Array<T> velocity(const Cloud<T>& cloud, const ActivationTable<T>& sigma, const PythonData& data,
                  bool inner) {
    Array<T> velocities({cloud.shape.width, cloud.shape.parameters()});
    T* out = velocities.mutable_data();
    without_gil([&] {
        sweep_over(cloud, data, inner ? PullBack::all : PullBack::outer)
            .run({cloud.theta.data(), sigma},
                 [&](Index block, T* packed) { cloud.unpack_block(block, packed, out); });
    });
    return velocities;
}

template <class T> Buffer<T> packed_like(const Cloud<T>& cloud, const Array<T>& direction) {
    require(direction.size() == cloud.shape.width * cloud.shape.parameters(),
            "malformed direction");
    Buffer<T> packed(cloud.theta.size());
    const T* entries = direction.data();
    without_gil([&] { cloud.pack(entries, packed.data()); });
    return packed;
}

template <class T>
Array<T> prediction_change(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                           const PythonData& data, const Array<T>& direction) {
    const Buffer<T> packed = packed_like(cloud, direction);
    Array<T> changes({data.view.samples, cloud.shape.outputs});
    T* out = changes.mutable_data();
    without_gil([&] {
        Sweep<T>(cloud, {data.checked(cloud.shape)}, data.view.samples, PullBack::none, true,
                 Derivative::gauss_newton)
            .run({.theta = cloud.theta.data(),
                  .activation = sigma,
                  .predictions = out,
                  .direction = packed.data()});
    });
    return changes;
}

template <class T>
Array<T> velocity_change(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                         const PythonData& data, const Array<T>& direction, bool whole) {
    const Buffer<T> packed = packed_like(cloud, direction);
    Array<T> changes({cloud.shape.width, cloud.shape.parameters()});
    T* out = changes.mutable_data();
    without_gil([&] {
        Sweep<T>(cloud, {data.checked(cloud.shape)}, data.view.samples, PullBack::all, true,
                 whole ? Derivative::hessian : Derivative::gauss_newton)
            .run({.theta = cloud.theta.data(), .activation = sigma, .direction = packed.data()},
                 [&](Index block, T* change) { cloud.unpack_block(block, change, out); });
    });
    return changes;
}

template <class T> void bind_cloud(py::module_& module) {
    py::class_<Cloud<T>>(module, with_bits<T>("Cloud").c_str())
        .def(py::init(&make_cloud<T>), "theta"_a.noconvert(), "outputs"_a, "bias"_a, "alpha"_a,
             "masses"_a, "ranks"_a = py::none())
        .def("predict", predict<T>, "activation"_a, "data"_a)
        .def("score", score<T>, "activation"_a, "data"_a)
        .def("velocity", velocity<T>, "activation"_a, "data"_a, "inner"_a)
        .def("prediction_change", prediction_change<T>, "activation"_a, "data"_a, "direction"_a)
        .def("velocity_change", velocity_change<T>, "activation"_a, "data"_a, "direction"_a,
             "whole"_a);
}

} // namespace

void bind_clouds(py::module_& module) {
    py::class_<Ranks, std::shared_ptr<Ranks>>(module, "Ranks")
        .def(py::init(&make_ranks), "first"_a, "width"_a, "sum"_a);
    bind_cloud<float>(module);
    bind_cloud<double>(module);
}

} // namespace rhoflow
