#include "particles/plan.hpp"

#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

constexpr Index longest_tile = 192;
constexpr Index kibibyte = 1 << 10, mebibyte = 1 << 20;

struct TileChoice {
    Index samples;
    bool keep;
};

// Each tile visits all the weights and their velocities, so long rows want long tiles. But the
// tile's activations should stay in a cache beside those.
// Ranks exchange each tile's predictions, so theirs are long, and the same for any share.
TileChoice choose_tile(Shape shape, Index pass, Index row_bytes, Index samples, bool shared) {
    const Index longest = std::min(longest_tile, samples);
    const bool long_tile = shape.dim >= 48 || 16 * pass * row_bytes <= 2 * mebibyte;
    const Index wanted = shared || shape.dim >= 128 ? longest : (long_tile ? 16 : 8) * pass;
    for (const Index tile : {wanted, wanted / 2, wanted / 4})
        if (tile >= 2 * pass && (!shared || tile == longest) &&
            (2 * shape.parameters() + std::min(tile, samples)) * row_bytes <= 24 * mebibyte)
            return {std::min(tile, samples), true};
    // Past the caches, reading an activation back costs more than computing it from a short row.
    return {longest, shape.parameters() >= 24};
}

} // namespace

std::vector<Index> group_starts(Index blocks, Index least_blocks) {
    const Index groups = pieces_for(blocks / least_blocks);
    std::vector<Index> starts(groups + 1, blocks);
    for (Index group = 0; group < groups; ++group)
        starts[group] = piece_of(blocks, groups, group).begin;
    return starts;
}

template <class T> Plan plan_sweep(const Cloud<T>& cloud, const Job& job, bool two_slopes) {
    const Shape shape = cloud.shape;
    const Index samples = job.samples;
    const bool backward = job.pull_back != PullBack::none, both_ways = backward && job.predicts;
    const double sample_work = forward_work(shape) * double(cloud.blocks * (job.jets() + backward));
    const Index row_bytes = cloud.scaled_masses.size() * Index(sizeof(T));
    const Index cloud_bytes = shape.parameters() * row_bytes;

    Plan plan;
    // The tables of a pull-back by signs pay from a few blocks and samples on.
    const bool signs = two_slopes && kernels<T>().signs.predict && job.predicts &&
                       job.pull_back == PullBack::all && job.derivative != Derivative::hessian &&
                       shape.outputs == 1 && samples >= 16 && cloud.blocks >= 2;
    plan.bits = signs && job.derivative == Derivative::none;
    const TileChoice tile =
        plan.bits
            ? TileChoice{std::min(longest_tile, samples), true}
            : choose_tile(shape, kernels<T>().pass,
                          both_ways * (1 + (job.derivative == Derivative::hessian)) * row_bytes,
                          samples, bool(cloud.ranks));
    plan.tile = tile.samples;
    plan.keep = both_ways && tile.keep;
    const Index tiles = ceil_divide(samples, plan.tile);

    // Summing a group's lanes costs as much as a few rows do, so short rows make long groups.
    plan.group_starts =
        group_starts(cloud.blocks, std::clamp<Index>(128 * shape.outputs / shape.dim, 1, 6));
    // Chunks need no barrier, but going backward each needs a velocity of its own.
    plan.chunks = pieces_for(backward ? std::min(tiles, 32 * mebibyte / cloud_bytes) : tiles);
    const bool few_particles = cloud_bytes <= 256 * kibibyte || cloud.blocks < 8;
    if (!cloud.ranks && (few_particles || !backward) && plan.chunks > 1 &&
        plan.chunks >= plan.groups()) {
        plan.group_starts = group_starts(cloud.blocks, 32);
        plan.threads = threads_for(sample_work * double(samples), plan.chunks);
    } else {
        plan.chunks = 1;
        // A barrier costs about a quarter of what starting a thread does.
        plan.threads =
            threads_for(sample_work * double(std::min(samples, 4 * plan.tile)), plan.groups());
    }

    const Index own_blocks = ceil_divide(cloud.blocks, plan.chunks > 1 ? 1 : plan.threads);
    plan.sign_run = signs && plan.keep ? std::min<Index>(own_blocks, 32) : 0;

    plan.tile_work = sample_work * double(plan.tile);
    const auto affordable = Index(work_between_polls / plan.tile_work * plan.threads);
    plan.slab_chunks =
        std::min(plan.chunks, round_up(std::max<Index>(affordable, 1), plan.threads));
    plan.slab_tiles = std::max<Index>(1, affordable / plan.slab_chunks);
    return plan;
}

template Plan plan_sweep(const Cloud<float>&, const Job&, bool);
template Plan plan_sweep(const Cloud<double>&, const Job&, bool);

} // namespace rhoflow
