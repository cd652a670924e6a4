// The extension module `rhoflow._core`. A type is bound before the functions that take it.
#include "bindings/bindings.hpp"

PYBIND11_MODULE(_core, module) {
    rhoflow::bind_runtime(module);
    rhoflow::bind_activations(module);
    rhoflow::bind_data(module);
    rhoflow::bind_clouds(module);
    rhoflow::bind_gaussian(module);
    rhoflow::bind_gram(module);
    rhoflow::bind_ensembles(module);
    rhoflow::bind_grids(module);
    rhoflow::bind_natural(module);
    rhoflow::bind_ica(module);
    rhoflow::bind_sgd(module);
    rhoflow::bind_flow(module);
}
