// Binds the kernels of natural gradient for networks.
#include "bindings/bindings.hpp"
#include "natural/adaptive.hpp"
#include "natural/fisher.hpp"
#include "natural/quasi_newton.hpp"

namespace rhoflow {

namespace {

std::unique_ptr<AdaptiveNatural>
make_adaptive(const Array<double>& theta, const Array<double>& masses, Index outputs, bool bias,
              double alpha, std::array<bool, 3> trainable, double damping, double forgetting,
              double curvature, std::uint64_t seed) {
    require(theta.ndim() == 2 && masses.size() == theta.shape(0) && outputs > 0 &&
                theta.shape(1) > outputs + bias && theta.size() > 0 &&
                (trainable[part_a] || trainable[part_w] || (trainable[part_b] && bias)),
            "malformed particles");
    const Shape shape{theta.shape(0), outputs, theta.shape(1) - outputs - bias, bias};
    return std::make_unique<AdaptiveNatural>(
        AdaptiveNatural::Settings{shape, alpha, damping, forgetting, trainable, seed}, theta.data(),
        masses.data(), curvature);
}

Index attempt(AdaptiveNatural& natural, const ActivationTable<double>& activation,
              const PythonData& data, const Array<double>& sizes) {
    const Data& samples = data.checked(natural.settings.shape);
    const auto steps = span_of(sizes);
    return without_gil([&] { return natural.attempt(activation, samples, steps); });
}

Array<double> theta_of(const AdaptiveNatural& natural, const AdaptiveNatural::State& state) {
    require(state.theta.size() > 0, "there has been no attempt");
    return Array<double>({natural.settings.shape.width, natural.settings.shape.parameters()},
                         state.theta.data());
}

Array<double> theta(const AdaptiveNatural& natural, bool trial) {
    return theta_of(natural, trial ? natural.trial : natural.committed);
}

// Returns the committed state, without the padding of its rows.
py::dict state(const AdaptiveNatural& natural) {
    const auto rows = [&](Index count, const Buffer<double>& entries) {
        constexpr Index bytes = sizeof(double);
        return py::array_t<double>({count, natural.size}, {natural.stride * bytes, bytes},
                                   entries.data());
    };
    return py::dict("step"_a = natural.committed.step,
                    "theta"_a = theta_of(natural, natural.committed),
                    "inverse"_a = rows(natural.size, natural.committed.inverse),
                    "pending"_a = rows(2, natural.committed.pending));
}

void restore(AdaptiveNatural& natural, const py::dict& saved) {
    const auto take = [&](const char* name, Index rows, Index size, Buffer<double>& to) {
        const auto array = saved_array<double>(saved, name, rows * size);
        for (Index row = 0; row < rows; ++row)
            std::copy_n(array.data() + row * size, size, &to[row * natural.stride]);
    };
    auto& state = natural.committed;
    state.step = saved["step"].cast<std::uint64_t>();
    take("theta", 1, state.theta.size(), state.theta);
    take("inverse", natural.size, natural.size, state.inverse);
    take("pending", 2, natural.size, state.pending);
}

// Returns the result of `fill_fisher`, with zeros where that writes nothing.
Array<double> fisher_matrix(const Array<double>& left, const Array<double>& right,
                            const Array<Index>& pairs) {
    const Matrix<double> one = matrix_of(left), other = matrix_of(right);
    const Matrix<Index> columns = matrix_of(pairs);
    require(one.rows == other.rows && columns.columns == 2, "the shapes do not match");
    for (Index at = 0; at < pairs.size(); ++at)
        require(columns.data[at] >= 0 && columns.data[at] < (at % 2 == 1 ? other : one).columns,
                "no such column");
    Array<double> matrix =
        py::module_::import("numpy").attr("zeros")(py::make_tuple(columns.rows, columns.rows));
    double* out = matrix.mutable_data();
    without_gil([&] { fill_fisher(one, other, columns, out); });
    return matrix;
}

// Returns (theta, agreement); see `descend_by_quasi_newton`.
py::tuple quasi_newton(const Cloud<double>& cloud, const ActivationTable<double>& activation,
                       const PythonData& data, const Array<double>& factor,
                       const std::vector<Index>& columns, Index most_steps, double enough) {
    const QuasiNewton method{matrix_of(factor), columns, most_steps, enough};
    require(method.factor.rows == cloud.shape.width * Index(columns.size()) &&
                method.factor.rows == method.factor.columns && std::ranges::is_sorted(columns) &&
                columns.front() >= 0 && columns.back() < cloud.shape.parameters(),
            "the shapes do not match");
    const Data& samples = data.checked(cloud.shape);
    Array<double> theta = unpacked(cloud, cloud.theta.data());
    double* entries = theta.mutable_data();
    const double agreement = without_gil(
        [&] { return descend_by_quasi_newton(method, cloud, activation, samples, entries); });
    return py::make_tuple(theta, agreement);
}

} // namespace

void bind_natural(py::module_& module) {
    py::class_<AdaptiveNatural>(module, "AdaptiveNatural")
        .def(py::init(&make_adaptive), "theta"_a, "masses"_a, "outputs"_a, "bias"_a, "alpha"_a,
             "trainable"_a, "damping"_a, "forgetting"_a, "curvature"_a, "seed"_a)
        .def("attempt", attempt, "activation"_a, "data"_a, "sizes"_a)
        .def("commit", &AdaptiveNatural::commit)
        .def("theta", theta, "trial"_a)
        .def("state", state)
        .def("restore", restore, "state"_a);
    module.def("fisher_matrix", fisher_matrix, "left"_a, "right"_a, "pairs"_a);
    module.def("quasi_newton", quasi_newton, "cloud"_a, "activation"_a, "data"_a, "factor"_a,
               "columns"_a, "most_steps"_a, "enough"_a);
}

} // namespace rhoflow
