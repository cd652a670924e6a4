#include <chrono>

#include "bindings/bindings.hpp"
#include "integrate/adaptive.hpp"
#include "particles/flow_field.hpp"

namespace rhoflow {

namespace {

template <class T> struct Flow {
    Flow(const Cloud<T>& cloud, const PythonData& data, const MotionSettings& motion, double scale,
         double local, double travel)
        : field(cloud, data.checked(cloud.shape), motion, scale),
          stepper(field, cloud.theta, field.any_direction(), {local, travel}) {}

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

    Array<T> unpack(const Buffer<T>& packed) const {
        return unpacked(field.cloud, packed.data(), field.cloud.block_entries);
    }

    Array<T> theta(double time) const {
        Buffer<T> packed(stepper.y.size());
        without_gil([&] { stepper.interpolate(time, packed); });
        return unpack(packed);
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
        .def(py::init<const Cloud<T>&, const PythonData&, const MotionSettings&, double, double,
                      double>(),
             "cloud"_a, "data"_a, "motion"_a, "scale"_a, "local"_a, "travel"_a,
             py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def("advance", &Flow<T>::advance, "activation"_a, "time"_a, "seconds"_a,
             py::call_guard<py::gil_scoped_release>())
        .def_property_readonly("time", [](const Flow<T>& flow) { return flow.stepper.carry.time; })
        .def("theta", &Flow<T>::theta, "time"_a)
        .def("direction", [](const Flow<T>& flow) { return flow.unpack(flow.stepper.direction); })
        .def("carry", &Flow<T>::carry);
}

} // namespace

void bind_flow(py::module_& module) {
    bind_stepper<float>(module);
    bind_stepper<double>(module);
}

} // namespace rhoflow
