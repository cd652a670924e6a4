#include <chrono>

#include "bindings/forces.hpp"
#include "integrate/adaptive.hpp"
#include "particles/flow_field.hpp"

namespace rhoflow {

namespace {

template <class T> struct Flow {
    Flow(const Cloud<T>& cloud, Source source, const MotionSettings& motion, double birth_death,
         double scale, double travel, double second, double fourth)
        : field(cloud,
                forces_of(cloud, source, Order::cyclic, 0, 0,
                          motion.rates[1] != 0 || motion.rates[2] != 0),
                motion, birth_death, scale),
          stepper(field, field.start(), field.any_direction(), {travel, second, fourth}) {}

    // Steps until the time is reached or the budget spent. Returns false if the flow broke down.
    bool advance(const ActivationTable<T>& activation, double time, double seconds) {
        using Clock = std::chrono::steady_clock;
        const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
        field.activation = &activation;
        try {
            while (stepper.carry.time < time) {
                stepper.step();
                if (field.cloud.over_ranks(Clock::now() >= deadline) > 0) break;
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
        return {unpacked(field.cloud, state.data()), masses(field.cloud, field.weights(state))};
    }

    // Calls visit(name, number) for each number that carries over from step to step.
    template <class Visit> void for_each_number(Visit visit) {
        auto& carry = stepper.carry;
        visit("time", carry.time), visit("last_step", carry.last_step);
        visit("step", carry.control.step), visit("order", carry.control.order);
        visit("speed", carry.control.speed), visit("in_order", carry.control.in_order);
        visit("radius", carry.radius), visit("radius_due", carry.radius_due);
        visit("steps", carry.steps), visit("rejections", carry.rejections);
        visit("evaluations", carry.evaluations);
    }

    py::dict numbers() {
        py::dict numbers;
        for_each_number([&](const char* name, auto number) { numbers[name] = number; });
        return numbers;
    }

    // Each buffer as (width, rows), and with birth and death its further number for each particle.
    py::dict state() {
        const Cloud<T>& cloud = field.cloud;
        py::dict state = numbers();
        const auto add = [&](const std::string& name, const Buffer<T>& buffer) {
            if (buffer.size() > 0) state[name.c_str()] = unpacked(cloud, buffer.data());
            if (buffer.size() > cloud.theta.size())
                state[(name + "_mass").c_str()] =
                    Array<T>(cloud.shape.width, buffer.data() + cloud.theta.size());
        };
        add("theta", stepper.y), add("direction", stepper.direction);
        add("remainder", stepper.remainder);
        if (stepper.before()) add("before", *stepper.before());
        return state;
    }

    void restore(const ActivationTable<T>& activation, const py::dict& state) {
        const Cloud<T>& cloud = field.cloud;
        const auto take = [&](const std::string& name, const Buffer<T>& buffer) {
            if (buffer.size() > 0)
                pack_saved(state, name, cloud.shape.width, cloud.shape.rows(), buffer.data());
            if (buffer.size() > cloud.theta.size())
                pack_saved(state, name + "_mass", cloud.shape.width, 1,
                           buffer.data() + cloud.theta.size());
        };
        Buffer<T> before = state.contains("before") ? Buffer<T>(stepper.y.size()) : Buffer<T>();
        take("theta", stepper.y), take("direction", stepper.direction);
        take("remainder", stepper.remainder), take("before", before);
        for_each_number([&]<class Number>(const char* name, Number& number) {
            number = py::cast<Number>(state[name]);
        });
        field.activation = &activation;
        without_gil([&] { stepper.resume(std::move(before)); });
    }

    FlowField<T> field;
    AdaptiveStepper<T> stepper;
};

template <class T> void bind_stepper(py::module_& module) {
    py::class_<Flow<T>>(module, sized<T>("Flow").c_str())
        .def(py::init<const Cloud<T>&, Source, const MotionSettings&, double, double, double,
                      double, double>(),
             "cloud"_a, "source"_a, "motion"_a, "birth_death"_a, "scale"_a, "travel"_a, "second"_a,
             "fourth"_a, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
        .def("advance", &Flow<T>::advance, "activation"_a, "time"_a, "seconds"_a,
             py::call_guard<py::gil_scoped_release>())
        .def_property_readonly("time", [](const Flow<T>& flow) { return flow.stepper.carry.time; })
        .def("at", &Flow<T>::at, "time"_a)
        .def("state", &Flow<T>::state)
        .def("restore", &Flow<T>::restore, "activation"_a, "state"_a)
        .def("numbers", &Flow<T>::numbers);
}

} // namespace

void bind_flow(py::module_& module) {
    bind_stepper<float>(module);
    bind_stepper<double>(module);
}

} // namespace rhoflow
