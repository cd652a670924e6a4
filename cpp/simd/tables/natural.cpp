// Builds the table of natural_kernels.hpp for one instruction set.
#include "simd/inverse_update.hpp"
#include "simd/source_moments.hpp"

namespace rhoflow::RHOFLOW_ISA {

extern constexpr NaturalKernels natural{.update_inverse = update_inverse,
                                        .add_sources = add_sources};

} // namespace rhoflow::RHOFLOW_ISA
