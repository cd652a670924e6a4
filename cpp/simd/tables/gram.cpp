// Builds the tables of gram_kernels.hpp for one instruction set.
#include "simd/dual.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
constexpr GramKernels<T> gram_kernels{
    .panel_product = panel_product<T>,
    .transpose_patch = transpose_patch<T>,
    .merge = merge<T, T>,
    .merge_floats = merge<T, float>,
    .apply = apply<T>,
    .features = features<T>,
    .dual_patch = dual_patch<T>,
    .hermite_block = hermite_block,
};

extern constexpr Precisions<GramKernels> gram{gram_kernels<float>, gram_kernels<double>};

} // namespace rhoflow::RHOFLOW_ISA
