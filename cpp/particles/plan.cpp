#include "particles/plan.hpp"

#include <bit>

#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

constexpr Index most_pieces = 256; // groups or chunks, and so useful threads
constexpr Index longest_tile = 192;
constexpr Index kibibyte = 1 << 10, mebibyte = 1 << 20;

Index pieces_for(Index wanted) {
    return Index(std::bit_floor(std::size_t(std::clamp<Index>(wanted, 1, most_pieces))));
}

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
            (2 * shape.rows() + std::min(tile, samples)) * row_bytes <= 24 * mebibyte)
            return {std::min(tile, samples), true};
    // Past the caches, reading an activation back costs more than computing it from a short row.
    return {longest, shape.rows() >= 24};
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
Plan plan_sweep(const Cloud<T>& cloud, Index samples, bool backward, bool forward, Index jets) {
    const Shape shape = cloud.shape;
    const double sample_work = forward_work(shape) * double(cloud.blocks * (jets + backward));
    const Index row_bytes = cloud.weight.size() * Index(sizeof(T));
    const Index cloud_bytes = shape.rows() * row_bytes;

    Plan plan;
    const TileChoice tile =
        choose_tile(shape, kernels<T>().pass, backward && forward ? jets * row_bytes : 0, samples,
                    bool(cloud.ranks));
    plan.tile = tile.samples;
    plan.keep = backward && forward && tile.keep;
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

    plan.tile_work = sample_work * double(plan.tile);
    const auto affordable = Index(work_between_polls / plan.tile_work * plan.threads);
    plan.slab_chunks =
        std::min(plan.chunks, round_up(std::max<Index>(affordable, 1), plan.threads));
    plan.slab_tiles = std::max<Index>(1, affordable / plan.slab_chunks);
    return plan;
}

template Plan plan_sweep(const Cloud<float>&, Index, bool, bool, Index);
template Plan plan_sweep(const Cloud<double>&, Index, bool, bool, Index);

} // namespace rhoflow
