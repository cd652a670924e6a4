// Bindings for facts about the build, the number of threads, and Ctrl-C.
#include "bindings/bindings.hpp"
#include "parallel/interrupt.hpp"

namespace rhoflow {

void bind_runtime(py::module_& module) {
    module.attr("version") = RHOFLOW_VERSION;
    module.attr("compiler") = RHOFLOW_COMPILER;
    module.attr("openmp") = has_openmp();
    module.attr("simd") = instruction_set().name;
    py::list available;
    for (const InstructionSet* set : available_instruction_sets()) available.append(set->name);
    module.attr("simd_available") = available;

    module.def("thread_limit", thread_limit);
    module.def("set_available_cores", set_available_cores, "cores"_a);
    module.def("set_thread_limit", set_thread_limit, "threads"_a);

    interrupt_check = [] {
        const py::gil_scoped_acquire held;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    };
}

} // namespace rhoflow
