#include <chrono>

#include "bindings/forces.hpp"
#include "integrate/adaptive.hpp"
#include "particles/flow_field.hpp"

namespace rhoflow {

namespace {

template <class T> struct Flow {
    Flow(const Cloud<T>& cloud, Source source, const MotionSettings& motion, double birth_death,
         double scale, double local, double travel)
        : field(cloud,
                forces_of(cloud, source, Order::cyclic, 0, 0,
                          motion.rates[1] != 0 || motion.rates[2] != 0),
                motion, birth_death, scale),
          stepper(field, field.start(), field.any_direction(), {local, travel}) {}

    // Steps until the time is reached or the budget spent. Returns false if the flow broke down.
    bool advance(const ActivationTable<T>& activation, double time, double seconds) {
        using Clock = std::chrono::steady_clock;
        const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
        field.activation = &activation;
        try {
            while (stepper.carry.time < time) {
                stepper.step();
                if (Clock::now() >= deadline) break;
            }
        } catch (const Breakdown&) {
            return false;
        }
        return true;
    }

    // The particles, and their masses.
    std::pair<Array<T>, Array<double>> at(double time) {
        Buffer<T> state(stepper.y.size());
        without_gil([&] { stepper.interpolate(time, state); });
        return {unpacked(field.cloud, state.data(), field.cloud.block_entries),
                masses(field.cloud, field.weights(state))};
    }

    // Each buffer as (width, rows), and with birth and death its further number for each particle.
    py::dict arrays() const {
        const Cloud<T>& cloud = field.cloud;
        py::dict arrays;
        const auto add = [&](const std::string& name, const Buffer<T>& state) {
            if (state.size() > 0)
                arrays[name.c_str()] = unpacked(cloud, state.data(), cloud.block_entries);
            if (state.size() > cloud.theta.size())
                arrays[(name + "_mass").c_str()] =
                    Array<T>(cloud.shape.width, state.data() + cloud.theta.size());
        };
        add("theta", stepper.y), add("direction", stepper.direction),
            add("remainder", stepper.remainder);
        return arrays;
    }

    py::dict carry() const {
        const auto& carry = stepper.carry;
        return py::dict("time"_a = carry.time, "step"_a = carry.control.step,
                        "order"_a = carry.control.order, "speed"_a = carry.control.speed,
                        "in_order"_a = carry.control.in_order, "last_step"_a = carry.last_step,
                        "radius"_a = carry.radius, "radius_due"_a = carry.radius_due,
                        "steps"_a = carry.steps, "rejections"_a = carry.rejections,
                        "evaluations"_a = carry.evaluations);
    }

    FlowField<T> field;
    AdaptiveStepper<T> stepper;
};

template <class T> void bind_stepper(py::module_& module) {
    py::class_<Flow<T>>(module, sized<T>("Flow").c_str())
        .def(py::init<const Cloud<T>&, Source, const MotionSettings&, double, double, double,
                      double>(),
             "cloud"_a, "source"_a, "motion"_a, "birth_death"_a, "scale"_a, "local"_a, "travel"_a,
             py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def("advance", &Flow<T>::advance, "activation"_a, "time"_a, "seconds"_a,
             py::call_guard<py::gil_scoped_release>())
        .def_property_readonly("time", [](const Flow<T>& flow) { return flow.stepper.carry.time; })
        .def("at", &Flow<T>::at, "time"_a)
        .def("arrays", &Flow<T>::arrays)
        .def("carry", &Flow<T>::carry);
}

} // namespace

void bind_flow(py::module_& module) {
    bind_stepper<float>(module);
    bind_stepper<double>(module);
}

} // namespace rhoflow
