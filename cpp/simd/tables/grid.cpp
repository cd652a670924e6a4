#include "simd/soften.hpp"
#include "simd/stencil.hpp"

namespace rhoflow::RHOFLOW_ISA {

extern constexpr GridKernels grid{
    .add_rates = add_rates, .pass = pass, .soften = soften, .exponentials = exponentials};

} // namespace rhoflow::RHOFLOW_ISA
