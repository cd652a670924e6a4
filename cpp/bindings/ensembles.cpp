// Binds Langevin ensembles, and the terms of the energy that they move in.
#include "bindings/bindings.hpp"
#include "diffusion/ensemble.hpp"

namespace rhoflow {

namespace {

// Makes a `Compiled` from the addresses of its five pointers, in their order.
Compiled compiled(std::array<std::uintptr_t, 5> at, bool timed) {
    return {reinterpret_cast<decltype(Compiled::value)>(at[0]),
            reinterpret_cast<decltype(Compiled::value_of_number)>(at[1]),
            reinterpret_cast<decltype(Compiled::vector)>(at[2]),
            reinterpret_cast<void*>(at[3]),
            reinterpret_cast<void*>(at[4]),
            timed};
}

// Returns a capsule's name, pointer and context. By SciPy's convention the name is the function's C
// signature.
std::tuple<std::string, std::uintptr_t, std::uintptr_t> open_capsule(const py::capsule& capsule) {
    return {capsule.name() ? capsule.name() : "", std::uintptr_t(capsule.get_pointer()),
            std::uintptr_t(PyCapsule_GetContext(capsule.ptr()))};
}

// Returns the potential's values (count) and gradients (count, dim) at the points x (count, dim).
template <class T>
std::pair<Array<T>, Array<T>> evaluate(Landscape<T>& landscape, const Array<T>& x, double time) {
    constexpr Index run = 16; // the number of blocks in one task
    require(x.ndim() == 2 && x.shape(0) > 0 && x.shape(1) == landscape.dim, "malformed points");
    const Index count = x.shape(0), dim = landscape.dim, size = run * landscape.block;
    Array<T> values(count), gradients({count, dim});
    const T* in = x.data();
    T *value = values.mutable_data(), *gradient = gradients.mutable_data();
    without_gil([&] {
        const double work = double(size * dim) + run * landscape.work();
        Tasks<T>((2 * dim + 1) * size + landscape.scratch_size())
            .run(ceil_divide(count, size), work, [&](Index task, T* points) {
                T *slopes = points + dim * size, *heights = slopes + dim * size; // packed results
                const Index first = task * size, used = std::min(size, count - first),
                            block = landscape.block;
                for (Index lane = 0; lane < used; lane += block)
                    pack_block(in + (first + lane) * dim, std::min(block, used - lane), dim, block,
                               points + lane * dim);
                landscape.evaluate(points, ceil_divide(used, block), time, slopes, heights,
                                   heights + size);
                for (Index lane = 0; lane < used; lane += block)
                    unpack_block(slopes + lane * dim, std::min(block, used - lane), dim, block,
                                 gradient + (first + lane) * dim);
                std::copy_n(heights, used, value + first);
            });
    });
    landscape.check();
    return {values, gradients};
}

// `walls` has one row for each axis, with the five members of `Walls` in their order. `host` is
// Python's part of the energy, if there is one. It is called with (x, which particles are alive,
// the time, whether values are wanted), and returns (gradients, values).
template <class T>
std::unique_ptr<Ensemble<T>> make_ensemble(const Array<T>& x, Scheme scheme, std::uint64_t seed,
                                           const Array<double>& walls, bool timed,
                                           const std::optional<py::function>& host) {
    require(x.ndim() == 2 && x.size() > 0 && walls.size() == 5 * x.shape(1), "malformed particles");
    const Index count = x.shape(0), dim = x.shape(1);
    std::vector<Walls<T>> axes;
    for (const double* row = walls.data(); row < walls.data() + walls.size(); row += 5)
        axes.push_back({T(row[0]), T(row[1]), row[2] != 0, T(row[3]), T(row[4])});
    typename Ensemble<T>::Host call;
    if (host)
        call = [=, function = *host](const T* at, const T* alive, double time, T* gradients,
                                     T* values) {
            using Given = py::array_t<T, py::array::c_style | py::array::forcecast>;
            const py::gil_scoped_acquire held;
            const py::tuple given =
                function(unpacked(at, count, dim), Array<T>(count, alive), time, values != nullptr);
            const auto add = [&](const Given& array, Index columns, T* to) {
                require(array.size() == count * columns,
                        "the host gave an array of the wrong size");
                Buffer<T> packed(round_up(count, kernels<T>().block_size) * columns);
                pack_particles(array.data(), count, columns, packed.data());
                for_each_entry(packed, [=, from = packed.data()](Index i) { to[i] += from[i]; });
            };
            add(Given(given[0]), dim, gradients);
            if (values) add(Given(given[1]), 1, values);
        };
    return std::make_unique<Ensemble<T>>(x.data(), count, dim, scheme, seed, std::move(axes), timed,
                                         std::move(call));
}

template <class T>
bool attempt(Ensemble<T>& ensemble, Landscape<T>& landscape, Index count, double size,
             double last_size, const Array<double>& temperatures) {
    require(
        landscape.dim == ensemble.dim && count >= 0 &&
            (temperatures.size() == ensemble.dim || temperatures.size() == count * ensemble.dim),
        "a temperature for each axis");
    const auto step_temperatures = span_of(temperatures);
    return without_gil(
        [&] { return ensemble.attempt(landscape, {count, size, last_size, step_temperatures}); });
}

// Returns the trial state or the committed one. The lag, which only a checkpoint needs, is
// optional.
template <class T> py::dict arrays(const Ensemble<T>& ensemble, bool trial, bool with_lag) {
    const auto& state = trial ? ensemble.trial : ensemble.committed;
    require(state.x.size() > 0, "there has been no attempt");
    py::dict result("x"_a = unpacked(state.x.data(), ensemble.count, ensemble.dim),
                    "accepted"_a = state.accepted, "step"_a = state.step);
    if (with_lag && state.lag.size() > 0)
        result["lag"] = unpacked(state.lag.data(), ensemble.count, ensemble.lag_rows);
    if (state.exit_times.size() > 0)
        result["exit_times"] = Array<double>(ensemble.count, state.exit_times.data());
    return result;
}

template <class T> void restore(Ensemble<T>& ensemble, const py::dict& saved) {
    auto& state = ensemble.committed;
    state.step = saved["step"].cast<std::uint64_t>();
    state.accepted = saved["accepted"].cast<Index>();
    pack_saved(saved, "x", ensemble.count, ensemble.dim, state.x.data());
    ensemble.clear_lag(); // the tamed scheme saved no lag in release 0.2
    if (saved.contains("lag"))
        pack_saved(saved, "lag", ensemble.count, ensemble.lag_rows, state.lag.data());
    if (state.exit_times.size() == 0) return;
    const auto exits = saved_array<double>(saved, "exit_times", ensemble.count);
    for (Index i = 0; i < ensemble.count; ++i) {
        state.exit_times[i] = exits.data()[i];
        state.alive[i] = std::isinf(state.exit_times[i]) ? 1 : 0;
    }
}

template <class T>
py::tuple summary(const Ensemble<T>& ensemble, Landscape<T>& landscape, double time) {
    require(ensemble.trial.x.size() > 0 && landscape.dim == ensemble.dim,
            "there has been no attempt");
    const auto found = without_gil([&] { return ensemble.summary(landscape, time); });
    return py::make_tuple(found.energy, found.alive, found.mean, found.variance);
}

template <class T> void bind_precision(py::module_& module) {
    using Numbers = std::vector<T>;
    using List = std::vector<OwnedTerm<T>>;
    py::class_<OwnedTerm<T>>(module, with_bits<T>("Term").c_str())
        .def(py::init<Form, Index, Numbers, Numbers, Numbers, std::vector<Index>,
                      const ActivationTable<T>*, Compiled>(),
             "form"_a, "count"_a, "centre"_a, "gain"_a, "numbers"_a, "factors"_a, "profile"_a,
             "compiled"_a, py::keep_alive<1, 8>());
    py::class_<Landscape<T>>(module, with_bits<T>("Landscape").c_str())
        .def(py::init<Index, List, List, List, Numbers>(), "dim"_a, "local"_a, "pooled"_a,
             "paired"_a, "periods"_a, py::keep_alive<1, 3>(), py::keep_alive<1, 5>())
        .def("evaluate", evaluate<T>, "x"_a, "time"_a);
    py::class_<Ensemble<T>>(module, with_bits<T>("Ensemble").c_str())
        .def(py::init(&make_ensemble<T>), "x"_a, "scheme"_a, "seed"_a, "walls"_a, "timed"_a,
             "host"_a)
        .def("attempt", attempt<T>, "landscape"_a, "count"_a, "size"_a, "last_size"_a,
             "temperatures"_a)
        .def("commit", &Ensemble<T>::commit)
        .def("arrays", arrays<T>, "trial"_a, "with_lag"_a = false)
        .def("restore", restore<T>, "state"_a)
        .def("summary", summary<T>, "landscape"_a, "time"_a);
}

} // namespace

void bind_ensembles(py::module_& module) {
    py::enum_<Form>(module, "Form")
        .value("separable", Form::separable)
        .value("cosine", Form::cosine)
        .value("monomials", Form::monomials)
        .value("mixture", Form::mixture)
        .value("radial", Form::radial)
        .value("compiled", Form::compiled);
    py::enum_<Scheme>(module, "Scheme")
        .value("euler", Scheme::euler)
        .value("leimkuhler-matthews", Scheme::leimkuhler_matthews)
        .value("tamed", Scheme::tamed)
        .value("mala", Scheme::mala);
    py::class_<Compiled>(module, "Compiled").def(py::init(&compiled), "addresses"_a, "timed"_a);
    module.def("open_capsule", open_capsule, "capsule"_a);
    bind_precision<float>(module);
    bind_precision<double>(module);
}

} // namespace rhoflow
