#include "particles/plan.hpp"

#include <bit>

#include "parallel/interrupt.hpp"

namespace rhoflow {

namespace {

constexpr Index most_pieces = 256; // groups or chunks, and so useful threads
constexpr Index kibibyte = 1 << 10, mebibyte = 1 << 20;

Index pieces_for(Index wanted) {
    return Index(std::bit_floor(std::size_t(std::clamp<Index>(wanted, 1, most_pieces))));
}
Index knob(const char* name, Index value) { const char* s = getenv(name); return s ? atol(s) : value; }

Index tile_samples(Shape shape, Index pass) {
    // Long rows leave the cache between tiles, so they want more samples for each visit.
    Index tile = shape.dim >= 128 ? 192 : pass == 8 ? 64 : 96;
    // With many outputs the predictions' partial sums, a vector each, should fit the first cache.
    if (shape.dim < 8 * shape.outputs && shape.outputs * tile * 64 > 24 * kibibyte) tile /= 2;
    return knob("K_TILE", tile);
}

} // namespace

std::vector<Index> group_starts(Index blocks, Index least_blocks) {
    const Index groups = pieces_for(blocks / least_blocks);
    std::vector<Index> starts(groups + 1, blocks);
    for (Index group = 0; group < groups; ++group)
        starts[group] = piece_of(blocks, groups, group).begin;
    return starts;
}

template <class T> Plan plan_sweep(const Cloud<T>& cloud, Index samples, bool backward) {
    const Shape shape = cloud.shape;
    const double sample_work = forward_work(shape) * double(cloud.blocks) * (backward ? 2 : 1);
    const Index cloud_bytes = cloud.theta.size() * Index(sizeof(T));

    Plan plan;
    plan.tile = std::min(samples, tile_samples(shape, kernels<T>().pass));
    const Index tiles = ceil_divide(samples, plan.tile);

    // Summing a group's lanes costs as much as a few rows do, so short rows make long groups.
    plan.group_starts = group_starts(cloud.blocks, knob("K_GROUP", shape.dim >= 128 * shape.outputs ? 1 : 4));
    // Chunks need no barrier, but going backward each needs a velocity of its own.
    plan.chunks = backward ? pieces_for(std::min(tiles / 2, 32 * mebibyte / cloud_bytes))
                           : pieces_for(tiles);
    const bool few_particles = !backward || cloud.blocks < knob("K_FEW", 64);
    if (few_particles && plan.chunks > 1 && plan.chunks >= plan.groups()) {
        plan.group_starts = group_starts(cloud.blocks, 32);
        plan.threads = threads_for(sample_work * double(samples), plan.chunks);
    } else {
        plan.chunks = 1;
        // A barrier costs about a quarter of what starting a thread does.
        plan.threads = threads_for(sample_work * double(std::min(samples, 4 * plan.tile)),
                                   plan.groups());
    }

    // Past the caches, reading an activation back costs more than computing it from a short row.
    const Index kept_bytes = cloud.weight.size() * plan.tile * Index(sizeof(T));
    plan.keep = backward && knob("K_KEEP", kept_bytes <= 16 * mebibyte || shape.rows() >= plan.tile / 2);

    plan.tile_work = sample_work * double(plan.tile * plan.chunks);
    plan.slab_tiles = std::max<Index>(1, Index(work_between_polls * plan.threads / plan.tile_work));
    return plan;
}

template Plan plan_sweep(const Cloud<float>&, Index, bool);
template Plan plan_sweep(const Cloud<double>&, Index, bool);

} // namespace rhoflow
