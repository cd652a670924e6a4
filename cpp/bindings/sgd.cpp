// Bindings for SGD: its settings, its steps and its saved state.
#include <variant>

#include "bindings/forces.hpp"
#include "bindings/optimizers.hpp"
#include "particles/sgd.hpp"

namespace rhoflow {

namespace {

using Source = std::variant<const PythonData*, const Formulas*>;

// Says where the coming steps get their velocities. Python keeps the source alive until it feeds
// another.
template <class T> void feed(Sgd<T>& sgd, Source source, Order order, bool may_fuse) {
    if (const auto* data = std::get_if<const PythonData*>(&source))
        return sgd.feed({(*data)->checked(sgd.cloud.shape), order, sgd.seed}, may_fuse);
    const Formulas& formulas = *std::get<const Formulas*>(source);
    sgd.feed(std::make_unique<PythonForces<T>>(sgd.cloud, formulas, order, sgd.seed, sgd.batch));
}

template <class T>
Index attempt(Sgd<T>& sgd, const ActivationTable<T>& activation, const Array<double>& sizes,
              const std::optional<Array<double>>& temperatures) {
    require(!temperatures || temperatures->size() == sizes.size(), "a temperature for each step");
    const auto steps = span_of(sizes);
    const auto step_temperatures =
        temperatures ? span_of(*temperatures) : std::span<const double>();
    return without_gil([&] { return sgd.attempt(activation, steps, step_temperatures); });
}

// Returns the particles of the trial state, or else of the committed one, (width, parameters).
template <class T> Array<T> theta(const Sgd<T>& sgd, bool trial) {
    const Buffer<T>& packed = (trial ? sgd.trial : sgd.committed).theta;
    require(packed.size() > 0, "there has been no attempt");
    return unpacked(sgd.cloud, packed.data());
}

// Returns the committed state, under the names that files hold. Its arrays have a row for each
// particle, in which the optimizer's moments lie side by side.
template <class T> py::dict state(const Sgd<T>& sgd) {
    const Shape shape = sgd.cloud.shape;
    py::dict state("step"_a = sgd.committed.step, "theta"_a = theta(sgd, false));
    if (sgd.committed.carry.size() > 0)
        state["carry"] = unpacked(sgd.cloud, sgd.committed.carry.data());
    if (sgd.moment_count > 0)
        state["moments"] = unpacked(sgd.committed.moments.data(), shape.width,
                                    sgd.moment_count * shape.parameters());
    return state;
}

template <class T> void restore(Sgd<T>& sgd, const py::dict& state) {
    const Shape shape = sgd.cloud.shape;
    sgd.committed.step = state["step"].cast<std::uint64_t>();
    pack_saved(state, "theta", shape.width, shape.parameters(), sgd.committed.theta.data());
    // A run that release 0.2 saved has no carry.
    if (sgd.committed.carry.size() > 0 && state.contains("carry"))
        pack_saved(state, "carry", shape.width, shape.parameters(), sgd.committed.carry.data());
    if (sgd.moment_count > 0)
        pack_saved(state, "moments", shape.width, sgd.moment_count * shape.parameters(),
                   sgd.committed.moments.data());
}

template <class T> void bind_stepper(py::module_& module) {
    bind_optimizers<T>(module);
    py::class_<Sgd<T>>(module, with_bits<T>("Sgd").c_str())
        .def(py::init<const Cloud<T>&, std::uint64_t, const Protocol&, const MotionSettings&,
                      std::shared_ptr<Optimizer<T>>, bool>(),
             "cloud"_a, "seed"_a, "protocol"_a, "motion"_a, "optimizer"_a.none(false), "noisy"_a,
             py::keep_alive<1, 2>(), py::call_guard<py::gil_scoped_release>())
        .def("feed", feed<T>, "source"_a, "order"_a, "may_fuse"_a)
        .def_property_readonly("steps_at_once", &Sgd<T>::steps_at_once)
        .def("attempt", attempt<T>, "activation"_a, "sizes"_a, "temperatures"_a)
        .def("commit", &Sgd<T>::commit)
        .def("theta", theta<T>, "trial"_a)
        .def("state", state<T>)
        .def("restore", restore<T>, "state"_a);
}

} // namespace

void bind_sgd(py::module_& module) {
    py::class_<Formulas>(module, "Formulas")
        .def(py::init<py::function, Index>(), "velocity"_a, "samples"_a);
    using ByPart = std::array<double, parts_per_particle>;
    py::class_<MotionSettings>(module, "Motion")
        .def(py::init<ByPart, ByPart, bool>(), "rates"_a, "weight_decay"_a, "sphere"_a);
    py::class_<Protocol>(module, "Protocol")
        .def(py::init([](Index batch, Index reuse, double dropout, double label_noise,
                         double weight_noise, std::optional<double> clip) {
                 require(batch > 0 && reuse > 0, "a batch needs samples and steps");
                 require(dropout >= 0 && dropout < 1, "dropout is a probability below 1");
                 return Protocol{batch, reuse, dropout, label_noise, weight_noise, clip};
             }),
             "batch"_a, "reuse"_a, "dropout"_a, "label_noise"_a, "weight_noise"_a, "clip"_a);
    py::enum_<Rule> rules(module, "Rule");
#define RHOFLOW_RULE_VALUE(name, Type, moments, corrected) rules.value(#name, Rule::name);
    RHOFLOW_RULES(RHOFLOW_RULE_VALUE)
    bind_stepper<float>(module);
    bind_stepper<double>(module);
}

} // namespace rhoflow
