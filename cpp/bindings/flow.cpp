#include "bindings/array_field.hpp"
#include "bindings/path.hpp"
#include "flow/network_systems.hpp"
#include "kinks/kink_events.hpp"

namespace rhoflow {

namespace {

class ArrayPath final : public PathOver<double> {
  public:
    ArrayPath(const py::object& host, const PathSettings& settings) : field_(host) {
        const Buffer<double> start = field_.start();
        size_ = start.size();
        begin(field_, start, settings);
    }

    void use(const py::object&) override {}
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
    void tidy(Buffer<double>& y) override { field_.constrain(y); }

    ArrayField field_;
    Index size_;
};

// The flat state is theta by rows, and with birth and death the masses' logarithms after it.
template <class T> class NetworkPath : public PathOver<T> {
  public:
    void use(const py::object& activation) override {
        field_->activation = &activation.cast<const ActivationTable<T>&>();
        activation_ = activation;
    }

    bool suits_one_thread() const override {
        // Measured on two threads, where sharing out a larger step gains more than this does.
        constexpr double most_evaluation_work = 3e5, most_step_work = 1e7;
        return !field_->cloud.ranks && field_->evaluation_work < most_evaluation_work &&
               this->step_work() < most_step_work;
    }

    py::array predictions_at(double time) override {
        const Buffer<T> y = this->interpolated(time);
        Array<T> predictions(field_->data.samples * field_->cloud.shape.outputs);
        T* out = predictions.mutable_data();
        without_gil([&] { field_->predict_plainly(y, out); });
        return predictions;
    }

    void begin(std::unique_ptr<NetworkField<T>> field, const PathSettings& settings) {
        field_ = std::move(field);
        PathOver<T>::begin(*field_, field_->start(), settings);
    }

  private:
    Index theta_size() const {
        return field_->cloud.shape.width * field_->cloud.shape.parameters();
    }
    Index mass_count() const { return field_->logarithms.end - field_->logarithms.begin; }
    Index flat_size() const override { return theta_size() + mass_count(); }

    Array<T> flat(const Buffer<T>& vector) const override {
        Array<T> array(flat_size());
        T* out = array.mutable_data();
        const Shape shape = field_->cloud.shape;
        without_gil([&] { unpack_particles(vector.data(), shape.width, shape.parameters(), out); });
        std::copy_n(vector.data() + field_->logarithms.begin, mass_count(), out + theta_size());
        return array;
    }
    void unflatten(const T* entries, Buffer<T>& vector) const override {
        field_->cloud.pack(entries, vector.data());
        pack_particles(entries + theta_size(), mass_count(), 1,
                       vector.data() + field_->logarithms.begin);
    }
    void tidy(Buffer<T>& y) override { field_->keep_on_sphere(y); }

    std::unique_ptr<NetworkField<T>> field_;
    py::object activation_;
};

// It saves its regime too: "open" as (particles, kinks), and "held" as rows of (particle, kink).
class KinkedPath final : public NetworkPath<double> {
  public:
    KinkedPath(KinkedField& field, KinkEvents& events) : field_(field), events_(events) {}

    py::dict state() override {
        py::dict state = NetworkPath::state();
        const Regime& regime = events_.regime_before;
        const Index width = field_.cloud.shape.width, block = field_.cloud.block_size;
        Array<bool> open({width, field_.kink_count});
        bool* out = open.mutable_data();
        parallel_for(width, double(field_.kink_count), [&](Range own) {
            for (Index i = own.begin, count = field_.kink_count; i < own.end; ++i) {
                const GateBits* bits = &regime.gates[i / block * count];
                const auto own_bit = GateBits(1u << i % block);
                for (Index kink = 0; kink < count; ++kink)
                    out[i * count + kink] = (bits[kink] & own_bit) != 0;
            }
        });
        std::vector<Index> pairs;
        for (Index i = 0; i < width; ++i)
            for (const Index kink : regime.held[i]) pairs.insert(pairs.end(), {i, kink});
        Array<Index> held({Index(pairs.size()) / 2, Index(2)});
        std::ranges::copy(pairs, held.mutable_data());
        state["open"] = open, state["held"] = held;
        return state;
    }

    void restore(const py::dict& state) override {
        NetworkPath::restore(state);
        const Index width = field_.cloud.shape.width, count = field_.kink_count;
        const Array<bool> open = saved_array<bool>(state, "open", width * count);
        const Array<Index> held = py::object(state["held"]);
        for (Index i = 0; i < width; ++i)
            for (Index kink = 0; kink < count; ++kink)
                field_.set_open(i, kink, open.data()[i * count + kink]);
        Regime regime = field_.regime();
        for (Index at = 0; at + 1 < held.size(); at += 2) {
            const Index particle = held.data()[at], kink = held.data()[at + 1];
            require(0 <= particle && particle < width && 0 <= kink && kink < count,
                    "the saved state does not fit this run");
            regime.held[particle].push_back(kink);
        }
        field_.set_regime(events_.regime_before = regime);
    }

  private:
    KinkedField& field_;
    KinkEvents& events_;
};

template <class T>
std::unique_ptr<AnyPath> network_path(const Cloud<T>& cloud, const PythonData& data,
                                      const NetworkSettings& network, const PathSettings& settings,
                                      double implicit_bytes) {
    auto field = std::make_unique<NetworkField<T>>(cloud, data.checked(cloud.shape), network);
    if constexpr (std::is_same_v<T, double>)
        if (!cloud.ranks) field->use(network_systems(*field, nullptr, implicit_bytes));
    auto path = std::make_unique<NetworkPath<T>>();
    path->begin(std::move(field), settings);
    return path;
}

std::unique_ptr<AnyPath> kinked_path(const Cloud<double>& cloud, const PythonData& data,
                                     const NetworkSettings& network, const PathSettings& settings,
                                     double implicit_bytes, double constant, double slope,
                                     std::vector<double> knots, std::vector<double> bends) {
    require(!knots.empty() && knots.size() == bends.size() && !cloud.ranks, "malformed kinks");
    auto field = std::make_unique<KinkedField>(cloud, data.checked(cloud.shape), network,
                                               Hinges{constant, slope, knots, bends});
    auto events = std::make_unique<KinkEvents>(*field);
    auto path = std::make_unique<KinkedPath>(*field, *events);
    field->follow(std::move(events));
    field->use(network_systems(*field, field.get(), implicit_bytes));
    path->begin(std::move(field), settings);
    return path;
}

// An implicit step's cost in evaluations of the velocity, or infinity if it needs too many bytes.
double implicit_cost(const Cloud<double>& cloud, const PythonData& data,
                     const NetworkSettings& network, double bytes) {
    NetworkField<double> field(cloud, data.checked(cloud.shape), network);
    const auto systems = network_systems(field, nullptr, bytes);
    return systems ? systems->factor_work() / field.evaluation_work : INFINITY;
}

// Small paths take a thread each. Others take turns, with all threads.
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
        for (Index k = own.begin; k < own.end; ++k) try {
                paths[k]->advance(time, seconds, most_evaluations);
            } catch (...) {
                failures[k] = std::current_exception();
            }
        set_thread_limit(limit);
    });
    for (const std::exception_ptr& failure : failures)
        if (failure) std::rethrow_exception(failure);
}

template <class T> void bind_network_path(py::module_& module) {
    module.def(with_bits<T>("network_path").c_str(), network_path<T>, "cloud"_a, "data"_a,
               "network"_a, "settings"_a, "implicit_bytes"_a, py::keep_alive<0, 1>(),
               py::keep_alive<0, 2>());
}

} // namespace

void bind_flow(py::module_& module) {
    py::class_<PathSettings>(module, "PathSettings")
        .def(py::init<double, double, double, double, std::array<bool, method_count>, bool>(),
             "accuracy"_a, "events_share"_a, "depth"_a, "stability_share"_a, "methods"_a,
             "jumps"_a);
    py::class_<NetworkSettings>(module, "NetworkSettings")
        .def(py::init<MotionSettings, double, double, bool, double, double>(), "motion"_a,
             "birth_death"_a, "scale"_a, "whole_particles"_a, "largest_w_scale"_a,
             "largest_b_scale"_a);
    py::class_<AnyPath>(module, "Path")
        .def("use", &AnyPath::use, "activation"_a)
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
    bind_network_path<float>(module);
    bind_network_path<double>(module);
    module.def("kinked_path", kinked_path, "cloud"_a, "data"_a, "network"_a, "settings"_a,
               "implicit_bytes"_a, "constant"_a, "slope"_a, "knots"_a, "bends"_a,
               py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def("implicit_cost", implicit_cost, "cloud"_a, "data"_a, "network"_a, "bytes"_a);
}

} // namespace rhoflow
