// Bindings that make the optimizers of SGD, and the one whose update is a Python function.
#pragma once

#include "bindings/bindings.hpp"
#include "particles/muon.hpp"
#include "particles/sam.hpp"

namespace rhoflow {

// The function takes the drift and theta, both (width, parameters), and the number of steps so far.
// It returns the direction, which is 0 in the frozen parts. It keeps its own state.
template <class T> class PythonUpdate final : public WholeUpdate<T> {
  public:
    PythonUpdate(const Cloud<T>& cloud, py::function function)
        : WholeUpdate<T>(cloud), function_(std::move(function)) {}

    Index moment_count() const override { return 0; }

  private:
    void make_direction(const Step<T>& step, Gathered<T>& drift) override {
        const Cloud<T>& cloud = step.cloud;
        const py::gil_scoped_acquire held;
        const Array<T> direction = function_(unpacked(cloud, drift.data()),
                                             unpacked(cloud, step.model.theta), step.number);
        require(direction.size() == cloud.shape.width * cloud.shape.parameters(),
                "an update gave an array of the wrong size");
        cloud.pack(direction.data(), drift.data());
    }

    const py::function function_;
};

// Each function is overloaded on the precision of its cloud. An optimizer is used only by an `Sgd`
// of that cloud, which keeps the cloud alive.
template <class T> void bind_optimizers(py::module_& module) {
    using AnyUpdate = std::shared_ptr<Update<T>>;
    using AnyOptimizer = std::shared_ptr<Optimizer<T>>;
    const py::class_<Optimizer<T>, AnyOptimizer> base(module, with_bits<T>("Optimizer").c_str());
    const py::class_<Update<T>, Optimizer<T>, AnyUpdate> update(module,
                                                                with_bits<T>("Update").c_str());
    module.def(
        "elementwise_update",
        [](const Cloud<T>&, Rule rule, const std::vector<double>& numbers,
           std::array<double, parts_per_particle> by_part) -> AnyUpdate {
            require(numbers.size() <= most_rule_numbers, "a rule has too many numbers");
            RuleSettings settings{rule, {}, {}, {}};
            std::copy(numbers.begin(), numbers.end(), settings.numbers);
            std::copy(by_part.begin(), by_part.end(), settings.by_part);
            return std::make_shared<ElementwiseUpdate<T>>(settings);
        },
        "cloud"_a, "rule"_a, "numbers"_a, "by_part"_a = std::array<double, parts_per_particle>{});
    module.def(
        "muon_update",
        [](const Cloud<T>& cloud, double beta) -> AnyUpdate {
            return std::make_shared<Muon<T>>(cloud, beta);
        },
        "cloud"_a, "beta"_a);
    module.def(
        "python_update",
        [](const Cloud<T>& cloud, py::function function) -> AnyUpdate {
            return std::make_shared<PythonUpdate<T>>(cloud, std::move(function));
        },
        "cloud"_a, "function"_a);
    module.def(
        "sam_optimizer",
        [](const Cloud<T>& cloud, double radius, bool normalize, AnyUpdate inner) -> AnyOptimizer {
            return std::make_shared<Sam<T>>(cloud, radius, normalize, std::move(inner));
        },
        "cloud"_a, "radius"_a, "normalize"_a, "inner"_a.none(false));
}

} // namespace rhoflow
