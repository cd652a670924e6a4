// How a step of SGD is described to the kernels. Data only; see kernels.hpp.
#pragma once

#include "simd/network_data.hpp"

namespace rhoflow {

// The elementwise update rules. Each line gives a rule's name, its struct in rules.hpp, how many
// moments it keeps for each weight, and how many of those need Adam's correction for starting at 0.
#define RHOFLOW_RULES(EACH)                                                                        \
    EACH(plain, PlainRule, 0, 0)                                                                   \
    EACH(sign, SignRule, 0, 0)                                                                     \
    EACH(momentum, MomentumRule, 1, 0)                                                             \
    EACH(nesterov, NesterovRule, 1, 0)                                                             \
    EACH(adam, AdamRule, 2, 2)                                                                     \
    EACH(adamw, AdamWRule, 2, 2)                                                                   \
    EACH(kinetic, KineticRule, 1, 0)

#define RHOFLOW_RULE_NAME(name, Type, moments, corrected) name,
enum class Rule {
    RHOFLOW_RULES(RHOFLOW_RULE_NAME) //
};

inline constexpr int most_rule_numbers = 4;

// A rule at one step. Its struct in rules.hpp says what the numbers mean.
struct RuleSettings {
    Rule rule;
    double numbers[most_rule_numbers];
    double by_part[parts_per_particle];    // a number that may differ between a, w and b
    double corrections[most_rule_numbers]; // 1 - numbers[j]^k at step k, for a corrected moment j
};

// One step of SGD on a batch.
struct SgdStep {
    std::uint64_t seed;
    std::uint64_t number; // how many steps came before
    Index first_particle; // the number of this rank's first particle, which decides its noise
    double size;          // the step size times the schedule, epsilon * xi(t)
    double temperature;
};

// What decides the units that the samples of one tile drop; see dropout.hpp.
struct Dropout {
    const SgdStep* step;
    double probability;
    Index first_place; // of the tile's first sample, within its batch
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
