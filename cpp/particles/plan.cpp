#include "particles/plan.hpp"

namespace rhoflow {

namespace {

using Kept = SweepPlan::Kept;

constexpr Index longest_tile = 192; // samples

struct TileChoice {
    Index samples;
    bool keeps_activations;
};

// Each tile visits all the weights and their velocities, so particles with many parameters want
// long tiles. But the tile's activations should stay in a cache beside those. Ranks exchange each
// tile's predictions, so their tiles are always the longest, whatever each one's share of the
// particles. `sample_bytes` is the size of what would be kept for one sample.
template <class T>
TileChoice choose_tile(const Cloud<T>& cloud, Index sample_bytes, Index samples) {
    constexpr Index short_passes = 8,
                    long_passes = 16; // a tile's length, in passes of the multiply
    constexpr Index dim_for_long_tile = 48, dim_for_longest_tile = 128;
    // Past the caches, reading an activation back costs more than computing it again from fewer
    // parameters than this.
    constexpr Index parameters_for_keeping = 24;

    const Shape shape = cloud.shape;
    const Index pass = kernels<T>().pass_rows, longest = std::min(longest_tile, samples);
    Index wanted = short_passes * pass;
    if (cloud.ranks || shape.dim >= dim_for_longest_tile) {
        wanted = longest;
    } else if (shape.dim >= dim_for_long_tile ||
               long_passes * pass * sample_bytes <= machine::long_tile_activations) {
        wanted = long_passes * pass;
    }
    for (const Index tile : {wanted, wanted / 2, wanted / 4}) {
        const bool allowed = tile >= 2 * pass && (!cloud.ranks || tile == longest);
        const Index bytes = (2 * shape.parameters() + std::min(tile, samples)) * sample_bytes;
        if (allowed && bytes <= machine::all_caches) return {std::min(tile, samples), true};
    }
    return {longest, shape.parameters() >= parameters_for_keeping};
}

// Returns whether to pull back by the signs of the pre-activations.
template <class T> bool suits_signs(const Cloud<T>& cloud, const SweepJob& job) {
    constexpr Index least_samples = 16, least_blocks = 2; // with fewer, the tables do not pay
    return kernels<T>().sign_stages.predict && job.predicts() && job.pull_back == PullBack::all &&
           job.derivative != Derivative::hessian && cloud.shape.outputs == 1 &&
           job.samples >= least_samples && cloud.blocks >= least_blocks;
}

// Returns whether to work out the outer layer as a matrix product. That pays for transposing the
// activations only with enough outputs, and with enough samples to fill most of its lanes.
template <class T> bool suits_many_outputs(const Cloud<T>& cloud, const SweepJob& job, Index tile) {
    constexpr Index least_outputs = 16;
    return !job.differentiates() && cloud.shape.outputs >= least_outputs &&
           tile >= 2 * cloud.block_size;
}

// Sets the plan's `tile` and `kept`.
template <class T>
void plan_tiles(const Cloud<T>& cloud, const SweepJob& job, bool by_signs, SweepPlan& plan) {
    if (by_signs && !job.differentiates()) {
        plan.tile = std::min(longest_tile, job.samples), plan.kept = Kept::signs;
        return;
    }
    const bool both_ways = job.predicts() && job.pulls_back();
    const Index column_bytes = cloud.scaled_masses.size() * Index(sizeof(T));
    const Index kept_bytes =
        job.derivative == Derivative::hessian ? 2 * column_bytes : column_bytes;
    const TileChoice tile = choose_tile(cloud, both_ways ? kept_bytes : 0, job.samples);
    plan.tile = tile.samples;
    plan.kept = both_ways && tile.keeps_activations ? Kept::activations : Kept::nothing;
}

// Sets the plan's groups, chunks and threads. `sample_work` is one sample's, for all the particles.
template <class T>
void plan_threads(const Cloud<T>& cloud, const SweepJob& job, double sample_work, SweepPlan& plan) {
    // Summing a group's lanes costs as much as a few columns do, so few columns make long groups.
    constexpr Index columns_in_a_group = 128, longest_least_group = 6;
    constexpr Index few_blocks = 8;
    // Within a chunk no threads share the groups out, so they can be long.
    constexpr Index least_group_in_a_chunk = 32;

    const Shape shape = cloud.shape;
    plan.group_starts =
        group_starts(cloud.blocks, std::clamp<Index>(columns_in_a_group * shape.outputs / shape.dim,
                                                     1, longest_least_group));

    // Chunks need no barrier, but in a pull-back each needs its own copy of the velocities.
    const Index tiles = ceil_divide(job.samples, plan.tile);
    const Index cloud_bytes = cloud.theta.size() * Index(sizeof(T));
    plan.chunks = pieces_for(
        job.pulls_back() ? std::min(tiles, machine::velocity_copies / cloud_bytes) : tiles);
    const bool few_particles = cloud_bytes <= machine::few_particles || cloud.blocks < few_blocks;
    if (!cloud.ranks && (few_particles || !job.pulls_back()) && plan.chunks > 1 &&
        plan.chunks >= plan.groups()) {
        plan.group_starts = group_starts(cloud.blocks, least_group_in_a_chunk);
        plan.threads = threads_for(sample_work * double(job.samples), plan.chunks);
    } else {
        plan.chunks = 1;
        // The threads meet at a barrier for each tile, so a few tiles' work must pay for a thread.
        const Index samples = std::min(job.samples, machine::barriers_for_a_thread * plan.tile);
        plan.threads = threads_for(sample_work * double(samples), plan.groups());
    }
}

} // namespace

std::vector<Index> group_starts(Index blocks, Index least_blocks) {
    const Index groups = pieces_for(blocks / least_blocks);
    std::vector<Index> starts(groups + 1, blocks);
    for (Index group = 0; group < groups; ++group)
        starts[group] = piece_of(blocks, groups, group).begin;
    return starts;
}

template <class T>
SweepPlan plan_sweep(const Cloud<T>& cloud, const SweepJob& job, bool two_slopes) {
    constexpr Index longest_sign_run = 32; // blocks that share one table, and each need scratch

    // The pull-back costs about as much as predicting one channel does.
    const Index products =
        job.pulls_back() ? job.channels_per_output() + 1 : job.channels_per_output();
    const double sample_work = forward_work(cloud.shape) * double(cloud.blocks * products);
    const bool by_signs = two_slopes && suits_signs(cloud, job);

    SweepPlan plan;
    plan_tiles(cloud, job, by_signs, plan);
    plan_threads(cloud, job, sample_work, plan);
    plan.many_outputs = suits_many_outputs(cloud, job, plan.tile);

    const Index own_blocks = ceil_divide(cloud.blocks, plan.chunks > 1 ? 1 : plan.threads);
    plan.sign_run =
        by_signs && plan.kept != Kept::nothing ? std::min(own_blocks, longest_sign_run) : 0;

    plan.tile_work = sample_work * double(plan.tile);
    const auto tiles_between_polls = Index(work_between_polls / plan.tile_work * plan.threads);
    plan.slab_chunks =
        std::min(plan.chunks, round_up(std::max<Index>(tiles_between_polls, 1), plan.threads));
    plan.slab_tiles = std::max<Index>(1, tiles_between_polls / plan.slab_chunks);
    return plan;
}

template SweepPlan plan_sweep(const Cloud<float>&, const SweepJob&, bool);
template SweepPlan plan_sweep(const Cloud<double>&, const SweepJob&, bool);

} // namespace rhoflow
