// Builds the table of grid_kernels.hpp for one instruction set.
#include "simd/c_transform.hpp"
#include "simd/stencil.hpp"

namespace rhoflow::RHOFLOW_ISA {

extern constexpr GridKernels grid{.add_rates = add_rates,
                                  .pass = pass,
                                  .soft_c_transform = soft_c_transform,
                                  .exponentials = exponentials};

} // namespace rhoflow::RHOFLOW_ISA
