// Bindings for a network on a data set: its predictions, loss and velocities, and their changes.
//
// Each call is one `Sweep` over all the samples.
#include "bindings/bindings.hpp"
#include "particles/sweep.hpp"

namespace rhoflow {

namespace {

// `theta` is (width, parameters), with the columns of a, of w and, if there is a `bias`, of b.
template <class T>
std::unique_ptr<Cloud<T>> make_cloud(const Array<T>& theta, Index outputs, bool bias, double alpha,
                                     const std::optional<Array<double>>& masses,
                                     std::shared_ptr<Ranks> ranks) {
    const Index beside_w = bias ? outputs + 1 : outputs;
    require(theta.ndim() == 2 && theta.shape(0) > 0 && outputs > 0 && theta.shape(1) > beside_w &&
                (!masses || masses->size() == theta.shape(0)),
            "malformed particles");
    const Shape shape{theta.shape(0), outputs, theta.shape(1) - beside_w, bias};
    const T* particles = theta.data();
    const double* mass = masses ? masses->data() : nullptr;
    return without_gil(
        [&] { return std::make_unique<Cloud<T>>(shape, alpha, particles, mass, ranks); });
}

// `sum` is a Python function that returns the sum of an array over the ranks.
std::shared_ptr<Ranks> make_ranks(Index first, Index width, const py::function& sum) {
    return std::make_shared<Ranks>(first, width, [sum](double* values, Index count) {
        const py::gil_scoped_acquire held;
        const Array<double> sums = sum(Array<double>(count, values));
        require(sums.size() == count, "the sums are too few or too many");
        std::copy_n(sums.data(), count, values);
    });
}

template <class T>
Sweep<T> sweep_over(const Cloud<T>& cloud, const PythonData& data, PullBack pull_back,
                    Derivative derivative = Derivative::none) {
    // A linear loss's residual is fixed, so its velocities need no predictions.
    const bool skips = traits_of(data.view.loss).is_linear && pull_back != PullBack::none &&
                       derivative == Derivative::none;
    return Sweep<T>(cloud, {data.checked(cloud.shape)}, data.view.samples, pull_back,
                    skips ? Forward::skip : Forward::run, derivative);
}

// Returns f(x), (samples, outputs).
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

// Returns the mean loss and the accuracy.
template <class T>
std::pair<double, double> score(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                                const PythonData& data) {
    const py::gil_scoped_release released;
    const Score score =
        sweep_over(cloud, data, PullBack::none)
            .run({.theta = cloud.theta.data(), .activation = sigma, .with_loss = true});
    return {score.loss, score.correct};
}

// Returns the velocities, (width, parameters). Without `inner`, the columns of w and b are 0.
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

// Returns a direction in the particles, (width, parameters), packed as the cloud is.
template <class T> Buffer<T> packed_like(const Cloud<T>& cloud, const Array<T>& direction) {
    require(direction.size() == cloud.shape.width * cloud.shape.parameters(),
            "malformed direction");
    Buffer<T> packed(cloud.theta.size());
    const T* entries = direction.data();
    without_gil([&] { cloud.pack(entries, packed.data()); });
    return packed;
}

// Returns the push-forward J direction, which is the change in the predictions, (samples, outputs).
template <class T>
Array<T> prediction_change(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                           const PythonData& data, const Array<T>& direction) {
    const Buffer<T> packed = packed_like(cloud, direction);
    Array<T> changes({data.view.samples, cloud.shape.outputs});
    T* out = changes.mutable_data();
    without_gil([&] {
        sweep_over(cloud, data, PullBack::none, Derivative::gauss_newton)
            .run({.theta = cloud.theta.data(),
                  .activation = sigma,
                  .predictions = out,
                  .direction = packed.data()});
    });
    return changes;
}

// Returns the change in the velocities along the direction, (width, parameters). With `hessian` it
// is their full derivative. Otherwise it is the Gauss-Newton part, which comes through the
// residuals.
template <class T>
Array<T> velocity_change(const Cloud<T>& cloud, const ActivationTable<T>& sigma,
                         const PythonData& data, const Array<T>& direction, bool hessian) {
    const Buffer<T> packed = packed_like(cloud, direction);
    Array<T> changes({cloud.shape.width, cloud.shape.parameters()});
    T* out = changes.mutable_data();
    without_gil([&] {
        sweep_over(cloud, data, PullBack::all,
                   hessian ? Derivative::hessian : Derivative::gauss_newton)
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
             "hessian"_a);
}

} // namespace

void bind_clouds(py::module_& module) {
    py::class_<Ranks, std::shared_ptr<Ranks>>(module, "Ranks")
        .def(py::init(&make_ranks), "first_particle"_a, "total_width"_a, "sum"_a);
    bind_cloud<float>(module);
    bind_cloud<double>(module);
}

} // namespace rhoflow
