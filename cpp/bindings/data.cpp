// Bindings for data sets, their losses and the orders in which SGD reads them.
#include "bindings/bindings.hpp"

namespace rhoflow {

namespace {

// x is (samples, dim). y is (samples, outputs), or for softmax one column of classes, or None.
template <class T>
PythonData make_data(const Array<T>& x, const std::optional<Array<double>>& y, Loss loss) {
    require(x.ndim() == 2 && x.size() > 0, "x must be a matrix with entries");
    require(!y || (y->ndim() == 2 && y->shape(0) == x.shape(0)), "y must have a row for each of x");
    Data view{x.shape(0), x.shape(1), nullptr, nullptr, y ? y->data() : nullptr, loss};
    if constexpr (std::is_same_v<T, float>) {
        view.x32 = x.data();
    } else {
        view.x64 = x.data();
    }
    return {view, y ? y->shape(1) : 0, x, y ? py::object(*y) : py::none()};
}

// Applies the loss to predictions that were made elsewhere, and are given as the data's x. Returns
// their residuals, (samples, outputs), their mean loss and their accuracy.
std::tuple<Array<double>, double, double> residuals(const PythonData& data, Index outputs) {
    const Shape shape{1, outputs, outputs, false};
    constexpr Index longest_tile = 128;
    const Index samples = data.checked(shape).samples;
    require(data.view.y != nullptr, "the data has no labels");
    TileReader<double> reader({data.view}, shape, longest_tile);
    Buffer<double> f(outputs * longest_tile, 0), u(outputs * longest_tile);
    Array<double> result({samples, outputs});
    auto out = result.mutable_unchecked<2>();
    Score score{};
    for (Index first = 0; first < samples; first += longest_tile) {
        const Tile<double> tile = reader.read(first, std::min(longest_tile, samples - first));
        for (Index s = 0; s < tile.count; ++s)
            for (Index c = 0; c < outputs; ++c)
                f[c * longest_tile + s] = tile.x[s * tile.x_stride + c];
        kernels<double>().residual(data.view.loss, tile, outputs, f.data(), 1, u.data(), &score,
                                   true);
        for (Index s = 0; s < tile.count; ++s)
            for (Index c = 0; c < outputs; ++c) out(first + s, c) = u[c * longest_tile + s];
    }
    return {result, score.loss / double(samples), score.correct / double(samples)};
}

} // namespace

void bind_data(py::module_& module) {
    py::enum_<Loss>(module, "Loss")
        .value("square", Loss::square)
        .value("logistic", Loss::logistic)
        .value("softmax", Loss::softmax)
        .value("correlation", Loss::correlation);
    py::enum_<Order>(module, "Order")
        .value("random", Order::random)
        .value("shuffle", Order::shuffle)
        .value("cyclic", Order::cyclic);
    py::class_<PythonData>(module, "Data")
        .def(py::init(&make_data<double>), "x"_a.noconvert(), "y"_a, "loss"_a)
        .def(py::init(&make_data<float>), "x"_a.noconvert(), "y"_a, "loss"_a)
        .def("residuals", residuals, "outputs"_a);
}

} // namespace rhoflow
