// Builds the `Kernels` of particle_kernels.hpp for one instruction set, and gathers all that set's
// tables. Each file in this folder is compiled once for each set, with RHOFLOW_ISA as its
// namespace.
#include "simd/descent.hpp"
#include "simd/dropout.hpp"
#include "simd/flow_kernels.hpp"
#include "simd/flow_stages.hpp"
#include "simd/gram_kernels.hpp"
#include "simd/grid_kernels.hpp"
#include "simd/langevin_kernels.hpp"
#include "simd/many_outputs.hpp"
#include "simd/natural_kernels.hpp"
#include "simd/online.hpp"
#include "simd/series.hpp"
#include "simd/signs.hpp"
#include "simd/symmetric_eigen.hpp"

#define RHOFLOW_QUOTE(name) #name
#define RHOFLOW_NAME(name) RHOFLOW_QUOTE(name)

namespace rhoflow::RHOFLOW_ISA {

template <class T>
constexpr Kernels<T> kernels{
    .block_size = block_size<T>,
    .pass_rows = pass_rows,
    .stages = {predict<T>, reactivate<T>, pull_back<T>},
    .sign_stages = sign_stages<T>(),
    .flow_stages = flow_stages<T>(),
    .dropout_stages = {predict_with_dropout<T>, activate_with_dropout<T>, pull_back<T>},
    .predict_many_outputs = predict_many_outputs<T>,
    .reduce = reduce<T>,
    .residual = residual<T>,
    .finish_radial = finish_radial<T>,
    .drift = drift<T>,
    .descend = descend<T>,
    .add_weight_noise = add_weight_noise<T>,
    .constrain = constrain<T>,
    .online = online<T>,
    .product = product<T>,
    .transpose = transpose<T>,
    .symmetric_eigen = symmetric_eigen,
    .add_series = add_series<T>,
    .normal_quartets = normal_quartets<T>,
    .evaluate = evaluate<T>,
};

constexpr Precisions<Kernels> particles{kernels<float>, kernels<double>};
extern const Precisions<TangentKernels> tangent;
extern const Precisions<GramKernels> gram;
extern const Precisions<LangevinKernels> langevin;
extern const GridKernels grid;
extern const NaturalKernels natural;
extern const FlowKernels flow;

extern constexpr InstructionSet table{RHOFLOW_NAME(RHOFLOW_ISA),
                                      &particles,
                                      &tangent,
                                      &gram,
                                      &langevin,
                                      &grid,
                                      &natural,
                                      &flow,
                                      random_words};

} // namespace rhoflow::RHOFLOW_ISA
