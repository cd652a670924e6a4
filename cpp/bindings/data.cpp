#include "bindings/bindings.hpp"

namespace rhoflow {

namespace {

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
        .def(py::init(&make_data<float>), "x"_a.noconvert(), "y"_a, "loss"_a);
}

} // namespace rhoflow
