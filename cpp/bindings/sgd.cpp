#include "particles/sgd.hpp"
#include "bindings/bindings.hpp"

namespace rhoflow {

namespace {

std::span<const double> span_of(const Array<double>& array) {
    return {array.data(), std::size_t(array.size())};
}

template <class T>
std::unique_ptr<Sgd<T>> make_sgd(const Cloud<T>& cloud, const PythonData& data, Order order,
                                 std::uint64_t seed, Index batch, const MotionSettings& motion,
                                 Optimizer optimizer, bool noisy) {
    require(batch > 0, "the batch is empty");
    const Samples samples{data.checked(cloud.shape), order, seed};
    return without_gil(
        [&] { return std::make_unique<Sgd<T>>(cloud, samples, batch, motion, optimizer, noisy); });
}

template <class T>
Index attempt(Sgd<T>& sgd, const ActivationTable<T>& activation, const Array<double>& sizes,
              const std::optional<Array<double>>& temperatures) {
    require(!temperatures || temperatures->size() == sizes.size(), "a temperature for each step");
    const auto steps = span_of(sizes);
    const auto heat = temperatures ? span_of(*temperatures) : std::span<const double>();
    return without_gil([&] { return sgd.attempt(activation, steps, heat); });
}

template <class T> Array<T> theta(const Sgd<T>& sgd, bool trial) {
    const Buffer<T>& packed = (trial ? sgd.trial : sgd.committed).theta;
    require(packed.size() > 0, "there has been no attempt");
    return unpacked(sgd.cloud, packed.data(), sgd.cloud.block_entries);
}

template <class T> std::vector<Array<T>> moments(const Sgd<T>& sgd) {
    const Index entries = sgd.cloud.block_entries;
    std::vector<Array<T>> arrays;
    for (Index moment = 0; moment < sgd.moment_count; ++moment)
        arrays.push_back(unpacked(sgd.cloud, sgd.committed.moments.data() + moment * entries,
                                  sgd.moment_count * entries));
    return arrays;
}

template <class T> void bind_stepper(py::module_& module) {
    py::class_<Sgd<T>>(module, sized<T>("Sgd").c_str())
        .def(py::init(&make_sgd<T>), "cloud"_a, "data"_a, "order"_a, "seed"_a, "batch"_a,
             "motion"_a, "optimizer"_a, "noisy"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def_property_readonly("block_steps", &Sgd<T>::block_steps)
        .def("attempt", attempt<T>, "activation"_a, "sizes"_a, "temperatures"_a)
        .def("commit", &Sgd<T>::commit)
        .def("theta", theta<T>, "trial"_a)
        .def("moments", moments<T>);
}

} // namespace

void bind_sgd(py::module_& module) {
    using Triple = std::array<double, 3>;
    py::class_<MotionSettings>(module, "Motion")
        .def(py::init<Triple, Triple, bool>(), "rates"_a, "weight_decay"_a, "sphere"_a);
    py::enum_<Rule>(module, "Rule")
        .value("plain", Rule::plain)
        .value("momentum", Rule::momentum)
        .value("adam", Rule::adam);
    py::class_<Optimizer>(module, "Optimizer")
        .def(py::init<Rule, double, double, double>(), "rule"_a, "beta1"_a = 0, "beta2"_a = 0,
             "epsilon"_a = 0);
    bind_stepper<float>(module);
    bind_stepper<double>(module);
}

} // namespace rhoflow
