// Builds the `TangentKernels` of particle_kernels.hpp for one instruction set.
#include "simd/tangent.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
constexpr TangentKernels<T> tangent_kernels{
    .stages = {predict_tangent<T>, reactivate_tangent<T>, pull_back_tangent<T>},
    .residual_change = residual_change<T>,
};

extern constexpr Precisions<TangentKernels> tangent{tangent_kernels<float>,
                                                    tangent_kernels<double>};

} // namespace rhoflow::RHOFLOW_ISA
