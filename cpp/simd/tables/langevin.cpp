// Builds the tables of langevin_kernels.hpp for one instruction set.
#include "simd/langevin.hpp"
#include "simd/interactions.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
constexpr LangevinKernels<T> langevin_kernels{
    .add_terms = add_terms<T>,
    .add_pairs = add_pairs<T>,
    .add_moments = add_moments<T>,
    .move = move<T>,
    .accept = accept<T>,
    .look_ahead = look_ahead<T>,
};

extern constexpr Precisions<LangevinKernels> langevin{langevin_kernels<float>,
                                                      langevin_kernels<double>};

} // namespace rhoflow::RHOFLOW_ISA
