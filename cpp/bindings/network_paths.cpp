// Binds the paths of a network on a data set, with and without following its kinks.
#include "bindings/path.hpp"
#include "flow/network_systems.hpp"
#include "kinks/kink_events.hpp"

namespace rhoflow {

namespace {

// The path of a network on a data set. Its flat state is theta, (width, parameters), followed with
// birth and death by the logarithms of the masses' growth.
template <class T> class NetworkPath : public PathOver<T, AnyNetworkPath> {
  public:
    void use(const py::object& activation) override {
        field_->activation = &activation.cast<const ActivationTable<T>&>();
        activation_ = activation;
    }

    bool suits_one_thread() const override {
        // These limits were measured on two threads. Above them, sharing out each step gains more
        // than running paths side by side does.
        constexpr double most_evaluation_work = 3e5, most_step_work = 1e7;
        return !field_->cloud.ranks && field_->evaluation_work < most_evaluation_work &&
               this->step_work() < most_step_work;
    }

    py::array predictions_at(double time) override {
        const Buffer<T> y = this->interpolated(time);
        Array<T> predictions(field_->data.samples * field_->cloud.shape.outputs);
        T* out = predictions.mutable_data();
        without_gil([&] { field_->predict_without_gates(y, out); });
        return predictions;
    }

    void begin(std::unique_ptr<NetworkField<T>> field, const PathSettings& settings) {
        field_ = std::move(field);
        PathOver<T, AnyNetworkPath>::begin(*field_, field_->start(), settings);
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
    void constrain(Buffer<T>& y) override { field_->keep_on_sphere(y); }

    std::unique_ptr<NetworkField<T>> field_;
    py::object activation_; // keeps the field's activation alive
};

// The path of a network that follows its kinks. Its saved state includes the regime: "open" holds
// the gates, (particles, kinks), and "held" has a row (particle, kink) for each held kink.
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
        events_.regime_before = regime;
        field_.set_regime(regime);
    }

  private:
    KinkedField& field_;
    KinkEvents& events_;
};

// Implicit steps are allowed in double on one rank, if their matrices fit in `implicit_bytes`.
template <class T>
std::unique_ptr<AnyPath> network_path(const Cloud<T>& cloud, const PythonData& data,
                                      const NetworkSettings& network, const PathSettings& settings,
                                      double implicit_bytes) {
    auto field = std::make_unique<NetworkField<T>>(cloud, data.checked(cloud.shape), network);
    if constexpr (std::is_same_v<T, double>)
        if (!cloud.ranks)
            field->set_linearisation(network_systems(*field, nullptr, implicit_bytes));
    auto path = std::make_unique<NetworkPath<T>>();
    path->begin(std::move(field), settings);
    return path;
}

// The last four arguments are the activation; see `Hinges`.
std::unique_ptr<AnyPath> kinked_path(const Cloud<double>& cloud, const PythonData& data,
                                     const NetworkSettings& network, const PathSettings& settings,
                                     double implicit_bytes, double constant, double slope,
                                     std::vector<double> knots, std::vector<double> bends) {
    require(!knots.empty() && knots.size() == bends.size() && !cloud.ranks, "malformed kinks");
    auto field = std::make_unique<KinkedField>(cloud, data.checked(cloud.shape), network,
                                               Hinges{constant, slope, knots, bends});
    auto events = std::make_unique<KinkEvents>(*field);
    auto path = std::make_unique<KinkedPath>(*field, *events);
    field->set_events(std::move(events));
    field->set_linearisation(network_systems(*field, field.get(), implicit_bytes));
    path->begin(std::move(field), settings);
    return path;
}

// Returns the work of an implicit step's factorisation, in evaluations of the velocity, or infinity
// if its matrices do not fit in this many bytes.
double implicit_cost(const Cloud<double>& cloud, const PythonData& data,
                     const NetworkSettings& network, double bytes) {
    NetworkField<double> field(cloud, data.checked(cloud.shape), network);
    const auto systems = network_systems(field, nullptr, bytes);
    return systems ? systems->factor_work() / field.evaluation_work : INFINITY;
}

template <class T> void bind_network_path(py::module_& module) {
    module.def(with_bits<T>("network_path").c_str(), network_path<T>, "cloud"_a, "data"_a,
               "network"_a, "settings"_a, "implicit_bytes"_a, py::keep_alive<0, 1>(),
               py::keep_alive<0, 2>());
}

} // namespace

void bind_network_paths(py::module_& module) {
    py::class_<NetworkSettings>(module, "NetworkSettings")
        .def(py::init<MotionSettings, double, double, bool, double, double>(), "motion"_a,
             "birth_death"_a, "scale"_a, "whole_particles"_a, "largest_w_scale"_a,
             "largest_b_scale"_a);
    bind_network_path<float>(module);
    bind_network_path<double>(module);
    module.def("kinked_path", kinked_path, "cloud"_a, "data"_a, "network"_a, "settings"_a,
               "implicit_bytes"_a, "constant"_a, "slope"_a, "knots"_a, "bends"_a,
               py::keep_alive<0, 1>(), py::keep_alive<0, 2>());
    module.def("implicit_cost", implicit_cost, "cloud"_a, "data"_a, "network"_a, "bytes"_a);
}

} // namespace rhoflow
