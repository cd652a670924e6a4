// How a step of SGD is described to the kernels. Data only; see kernels.hpp.
#pragma once

#include "simd/network_data.hpp"

namespace rhoflow {

// The formulas are in descent.hpp.
enum class Rule { plain, momentum, adam };

struct Optimizer {
    Rule rule;
    double beta1;          // the decay of the momentum, or of Adam's first moment
    double beta2, epsilon; // Adam's
};

// One step of SGD on a batch.
struct SgdStep {
    std::uint64_t seed;
    std::uint64_t number; // how many steps came before
    Index first_particle; // the number of this rank's first particle, which decides its noise
    double size;          // the step size times the schedule, epsilon * xi(t)
    double temperature;
    Optimizer optimizer;
    double first_bias = 1, second_bias = 1; // Adam's corrections, 1 - beta^(number + 1)
};

// One thread's share of a tile of batch-1 steps, with one step for each sample; see online.hpp.
template <class T> struct OnlineJob {
    Loss loss;
    T inverse_alpha;
    std::uint64_t first_step; // the number of the tile's first step
    const double* sizes;      // of each step
    // Predictions are summed within each group of blocks, and then over the groups in order.
    const Index* group_starts; // each group's first block, and then the end
    Index groups;
    Range own_groups; // those that this thread works on
    // Whether w is updated once, by a matrix product at the end, and not at each step.
    bool defers_w;
    // Each block's working memory, `workspace_step` entries apart. It has two block rows, then one
    // for each column that is updated at each step, and with `defers_w` one for each step.
    T* workspace;
    Index workspace_step;
    T* partials; // the groups' shares of one prediction, [group][output]
    // Called with `context` at each step, to fill in the shares of other threads and ranks. It is
    // null if there are none.
    void (*exchange)(void* context, T* partials);
    void* context;
    T limit; // a larger prediction is a blow-up
};
// With `defers_w`, a tile has at most this many steps.
inline constexpr Index most_online_steps = 16;

} // namespace rhoflow
