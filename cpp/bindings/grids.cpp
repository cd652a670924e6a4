// Binds the solvers for densities on a grid: the Fokker-Planck operator, and two kinds of JKO step.
#include "bindings/bindings.hpp"
#include "diffusion/generator.hpp"
#include "diffusion/quantiles.hpp"
#include "diffusion/sinkhorn.hpp"

namespace rhoflow {

namespace {

// Pads a list of one entry for each real axis to the three axes of a `Grid`.
template <class T> std::array<T, 3> three_axes(const std::vector<T>& given, T absent) {
    require(!given.empty() && given.size() <= 3, "a grid has one to three axes");
    std::array<T, 3> all{absent, absent, absent};
    std::copy(given.begin(), given.end(), all.end() - given.size());
    return all;
}

Grid make_grid(const std::vector<Index>& shape, const std::vector<double>& spacing,
               const std::vector<bool>& periodic) {
    require(std::ranges::all_of(shape, [](Index cells) { return cells > 1; }),
            "an axis needs two cells");
    return {Index(shape.size()), three_axes<Index>(shape, 1), three_axes(spacing, 1.0),
            three_axes(periodic, false)};
}

// Returns the array's entries, after checking that it has `copies` of them for each cell.
const double* cells_of(const Grid& grid, const Array<double>& array, Index copies = 1) {
    require(array.size() == copies * grid.cells(), "an array does not match the grid");
    return array.data();
}

// Returns an uninitialised array in the grid's shape.
Array<double> grid_array(const Grid& grid) {
    return Array<double>(std::vector(grid.shape.begin() + grid.first_axis(), grid.shape.end()));
}

// The members of `Generator::Part`, in their order.
using PythonPart =
    std::tuple<double, Array<double>, std::optional<Array<double>>, std::vector<double>>;

void set(Generator& generator, const std::vector<PythonPart>& given) {
    const Grid& grid = generator.grid;
    std::vector<Generator::Part> parts;
    for (const auto& [weight, potential, works, temperatures] : given)
        parts.push_back({weight, cells_of(grid, potential),
                         works ? cells_of(grid, *works, grid.dim) : nullptr,
                         three_axes(temperatures, 0.0)});
    without_gil([&] { generator.set(parts); });
}

std::pair<Array<double>, Array<double>> rates(const Generator& generator, Index axis) {
    require(axis >= 0 && axis < generator.grid.dim, "no such axis");
    Array<double> up = grid_array(generator.grid), down = grid_array(generator.grid);
    generator.read_rates(generator.grid.first_axis() + axis, up.mutable_data(),
                         down.mutable_data());
    return {up, down};
}

Array<double> propagate(Generator& generator, const Array<double>& density, double duration) {
    // A series holds about 14 sqrt(z) weights in memory, and takes nearly as many passes.
    constexpr double largest_z = 1e12;
    require(duration * generator.fastest() < largest_z, "the duration is too long for one series");
    Array<double> result = grid_array(generator.grid);
    const double* in = cells_of(generator.grid, density);
    double* out = result.mutable_data();
    without_gil([&] { generator.propagate(in, duration, out); });
    return result;
}

// Returns (the masses after the step, the residual).
std::pair<Array<double>, double> proximal(Sinkhorn& solver, const Array<double>& masses,
                                          const Array<double>& potential, double temperature,
                                          double tolerance, bool warm) {
    Array<double> result = grid_array(solver.grid);
    const double *in = cells_of(solver.grid, masses), *heights = cells_of(solver.grid, potential);
    double* out = result.mutable_data();
    const auto start = warm ? Sinkhorn::Start::warm : Sinkhorn::Start::cold;
    const double residual = without_gil(
        [&] { return solver.proximal(in, heights, temperature, tolerance, start, out); });
    return {result, residual};
}

// Returns (the divergence, the potential, the residual).
std::tuple<double, Array<double>, double> transport(Sinkhorn& solver, const Array<double>& from,
                                                    const Array<double>& to, double tolerance) {
    Array<double> potential = grid_array(solver.grid);
    const double *first = cells_of(solver.grid, from), *second = cells_of(solver.grid, to);
    double divergence = 0, *out = potential.mutable_data();
    const double residual =
        without_gil([&] { return solver.transport(first, second, tolerance, divergence, out); });
    return {divergence, potential, residual};
}

Array<double> array_of(const std::vector<double>& values) {
    return Array<double>(Index(values.size()), values.data());
}

// Returns the masses in the grid's cells after a trial step, or None if the step failed.
std::optional<Array<double>> attempt(QuantileFlow& flow, const Array<double>& potential,
                                     double temperature) {
    require(double(potential.size()) == flow.committed.edges.back(),
            "the potential does not match the grid");
    const auto heights = span_of(potential);
    if (!without_gil([&] { return flow.attempt(heights, temperature); })) return {};
    return array_of(flow.on_grid());
}

void restore(QuantileFlow& flow, std::vector<double> edges, std::vector<double> masses) {
    const auto within = [&](double x) { return x >= 0 && x <= double(flow.cells()); };
    require(!masses.empty() && edges.size() == masses.size() + 1 &&
                std::ranges::all_of(edges, within) && std::ranges::all_of(masses, within) &&
                std::ranges::is_sorted(edges) && edges.back() == double(flow.cells()),
            "the saved state does not fit this run");
    flow.committed = {std::move(edges), std::move(masses)};
    flow.discard();
}

} // namespace

void bind_grids(py::module_& module) {
    py::class_<Grid>(module, "Grid")
        .def(py::init(&make_grid), "shape"_a, "spacing"_a, "periodic"_a);
    py::class_<Generator>(module, "Generator")
        .def(py::init<const Grid&>(), "grid"_a)
        .def("set", set, "parts"_a)
        .def("rates", rates, "axis"_a)
        .def("propagate", propagate, "density"_a, "duration"_a)
        .def_property_readonly("fastest", &Generator::fastest)
        .def_readonly("passes", &Generator::passes);
    py::class_<Sinkhorn>(module, "Sinkhorn")
        .def(py::init<const Grid&>(), "grid"_a)
        .def("proximal", proximal, "masses"_a, "potential"_a, "temperature"_a, "tolerance"_a,
             "warm"_a)
        .def("transport", transport, "start"_a, "end"_a, "tolerance"_a)
        .def_readonly("iterations", &Sinkhorn::iterations);
    py::class_<QuantileFlow>(module, "QuantileFlow")
        .def(py::init([](const Array<double>& masses) {
                 require(masses.size() > 1, "an axis needs two cells");
                 return QuantileFlow(span_of(masses));
             }),
             "masses"_a)
        .def("attempt", attempt, "potential"_a, "temperature"_a)
        .def("commit", &QuantileFlow::commit)
        .def("restore", restore, "edges"_a, "masses"_a)
        .def("chain",
             [](const QuantileFlow& flow) {
                 return std::pair(array_of(flow.committed.edges), array_of(flow.committed.masses));
             })
        .def_readonly("iterations", &QuantileFlow::iterations);
}

} // namespace rhoflow
