// Bindings for activations, and for the exception that says a fitted one is too narrow.
#include "bindings/bindings.hpp"
#include "particles/activation.hpp"

namespace rhoflow {

namespace {

// `rows` is the table that `Pieces` describes, with a column for each piece.
template <class T> ActivationTable<T> from_pieces(const Array<double>& rows, double reach) {
    constexpr Index least_rows = ActivationTable<T>::rows_beyond_degree;
    require(rows.ndim() == 2 && rows.shape(0) >= least_rows && rows.shape(1) >= 1,
            "malformed pieces");
    return {rows.data(), rows.shape(1), int(rows.shape(0) - least_rows), reach};
}

// Returns derivative 0, 1 or 2 of the activation at each entry of z, as a flat array.
template <class T>
Array<T> evaluate(const ActivationTable<T>& table, const Array<T>& z, int derivative) {
    Array<T> values(z.size());
    const T* in = z.data();
    T* out = values.mutable_data();
    const Index count = z.size(), block = kernels<T>().block_size;
    constexpr double block_work = 100;
    T out_of_reach = 0;
    without_gil([&] {
        // Threads take whole blocks, since xsimd chooses some of its methods by what a vector
        // holds, and the result must not depend on the number of threads.
        parallel_for(ceil_divide(count, block), block_work, [&](Range own) {
            const Index first = own.begin * block, last = std::min(count, own.end * block);
            kernels<T>().evaluate(table.view(&out_of_reach), derivative, in + first, last - first,
                                  out + first);
        });
    });
    check_reach(out_of_reach);
    return values;
}

template <class T> void bind_table(py::module_& module) {
    py::class_<ActivationTable<T>>(module, with_bits<T>("Activation").c_str())
        .def(py::init<Function, double>(), "function"_a, "scale"_a = 1.0)
        .def(py::init(&from_pieces<T>), "table"_a, "reach"_a)
        .def("evaluate", evaluate<T>, "z"_a, "derivative"_a);
}

} // namespace

void bind_activations(py::module_& module) {
#define RHOFLOW_VALUE(name, Type) functions.value(#name, Function::name);
    py::enum_<Function> functions(module, "Function");
    RHOFLOW_ACTIVATIONS(RHOFLOW_VALUE)
    functions.value("_radial", Function::radial)
        .value("_arc_cosine", Function::arc_cosine)
        .value("_arc_sine", Function::arc_sine);
    bind_table<float>(module);
    bind_table<double>(module);

    static const py::handle error_type = py::exception<OutOfReach>(module, "OutOfReach").release();
    py::register_local_exception_translator([](std::exception_ptr thrown) {
        try {
            if (thrown) std::rethrow_exception(thrown);
        } catch (const OutOfReach& error) {
            py::set_error(error_type, py::float_(error.size));
        }
    });
}

} // namespace rhoflow
