#include "bindings/bindings.hpp"
#include "particles/activation.hpp"

namespace rhoflow {

namespace {

template <class T> ActivationTable<T> from_pieces(const Array<double>& rows, double reach) {
    require(rows.ndim() == 2 && rows.shape(0) >= 4 && rows.shape(1) >= 1, "malformed pieces");
    return {rows.data(), rows.shape(1), int(rows.shape(0) - 4), reach};
}

template <class T>
Array<T> evaluate(const ActivationTable<T>& table, const Array<T>& z, int derivative) {
    Array<T> values(z.size());
    const T* in = z.data();
    T* out = values.mutable_data();
    const Index count = z.size(), block = kernels<T>().block_size;
    T out_of_reach = 0;
    without_gil([&] {
        // Shares are whole vectors, since xsimd chooses some methods by what a vector holds.
        parallel_for(ceil_divide(count, block), 100, [&](Range own) {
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
        .def(py::init(&from_pieces<T>), "rows"_a, "reach"_a)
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
