// Binds the paths of flows: their settings, their interface, and the path of a Python field.
// network_paths.cpp binds those of networks.
#include "bindings/array_field.hpp"
#include "bindings/path.hpp"

namespace rhoflow {

namespace {

// The path of a field that Python computes. Its state is already a flat array.
class ArrayPath final : public PathOver<double, AnyPath> {
  public:
    ArrayPath(const py::object& host, const PathSettings& settings) : field_(host) {
        const Buffer<double> start = field_.start();
        size_ = start.size();
        begin(field_, start, settings);
    }

    bool suits_one_thread() const override { return false; }

    py::array predictions_at(double time) override {
        Buffer<double> predictions;
        field_.predict(interpolated(time), predictions);
        return Array<double>(predictions.size(), predictions.data());
    }

  private:
    Index flat_size() const override { return size_; }
    Array<double> flat(const Buffer<double>& vector) const override {
        return Array<double>(size_, vector.data());
    }
    void unflatten(const double* entries, Buffer<double>& vector) const override {
        std::copy_n(entries, size_, vector.data());
    }
    void constrain(Buffer<double>& y) override { field_.constrain(y); }

    ArrayField field_;
    Index size_;
};

void use_activation(AnyPath& path, const py::object& activation) {
    auto* network = dynamic_cast<AnyNetworkPath*>(&path);
    require(network != nullptr, "only a network's path has an activation");
    network->use(activation);
}

// Advances several paths toward one time. Small paths run side by side, on a thread each. Otherwise
// the paths take turns, and each uses all the threads.
void advance(const std::vector<AnyPath*>& paths, double time, double seconds,
             double most_evaluations) {
    const bool side_by_side = std::ranges::all_of(paths, [&](const AnyPath* path) {
        return path->suits_one_thread() && !path->covers(time);
    });
    if (!side_by_side || paths.size() == 1 || thread_limit() == 1) {
        for (AnyPath* path : paths)
            path->advance(time, seconds / double(paths.size()), most_evaluations);
        return;
    }
    std::vector<std::exception_ptr> failures(paths.size());
    run_team(std::min(int(paths.size()), thread_limit()), work_for_a_thread, [&](Team& team) {
        const int limit = set_thread_limit(1);
        const Range own = team.share(Index(paths.size()));
        for (Index k = own.begin; k < own.end; ++k) {
            try {
                paths[k]->advance(time, seconds, most_evaluations);
            } catch (...) {
                failures[k] = std::current_exception();
            }
        }
        set_thread_limit(limit);
    });
    for (const std::exception_ptr& failure : failures)
        if (failure) std::rethrow_exception(failure);
}

} // namespace

void bind_flow(py::module_& module) {
    py::class_<PathSettings>(module, "PathSettings")
        .def(py::init<double, double, double, double, std::array<bool, method_count>, bool>(),
             "accuracy"_a, "events_share"_a, "depth"_a, "stability_share"_a, "methods"_a,
             "jumps"_a);
    py::class_<AnyPath>(module, "Path")
        .def("set_activation", use_activation, "activation"_a)
        .def("covers", &AnyPath::covers, "time"_a)
        .def("at", &AnyPath::at, "time"_a)
        .def("predictions_at", &AnyPath::predictions_at, "time"_a)
        .def("state", &AnyPath::state)
        .def("restore", &AnyPath::restore, "state"_a)
        .def_property_readonly("at_rest",
                               [](const AnyPath& path) { return path.status() == Status::at_rest; })
        .def_property_readonly(
            "broke_down", [](const AnyPath& path) { return path.status() == Status::broke_down; })
        .def_property_readonly("time", [](const AnyPath& path) { return path.progress().time; })
        .def_property_readonly("drift", [](const AnyPath& path) { return path.progress().drift; })
        .def_property_readonly("growth", [](const AnyPath& path) { return path.progress().growth; })
        .def_property_readonly("steps", [](const AnyPath& path) { return path.progress().steps; })
        .def_property_readonly("rejections",
                               [](const AnyPath& path) { return path.progress().rejections; })
        .def_property_readonly("evaluations",
                               [](const AnyPath& path) { return path.progress().evaluations; });
    module.def(
        "array_path",
        [](const py::object& field, const PathSettings& settings) -> std::unique_ptr<AnyPath> {
            return std::make_unique<ArrayPath>(field, settings);
        },
        "field"_a, "settings"_a);
    module.def("advance_paths", advance, "paths"_a, "time"_a, "seconds"_a, "most_evaluations"_a,
               py::call_guard<py::gil_scoped_release>());
    bind_network_paths(module);
}

} // namespace rhoflow
