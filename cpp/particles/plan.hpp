// How a pass over samples is cut up. All but the thread count follows from the shape alone.
#pragma once

#include <vector>

#include "particles/activation.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

// Vector operations for one sample and one block, forward only.
inline double forward_work(Shape shape) { return 2.0 * double(shape.parameters() + 4); }

// Runs of blocks whose predictions are summed together, and then in order. Threads own whole
// groups, so their number is a power of two. Returns where each starts, and the end.
std::vector<Index> group_starts(Index blocks, Index least_blocks);

// After each slab of work. Slabs differ from rank to rank, so ranks wait for the last one to learn
// that a fitted activation is too narrow on any of them.
template <class T>
void check_slab(const Cloud<T>& cloud, const ActivationTable<T>& activation, T& out_of_reach,
                bool last) {
    if (cloud.ranks) cloud.ranks->rethrow();
    if (cloud.ranks && !(last && activation.is_piecewise())) return;
    out_of_reach = T(cloud.sum_over_ranks(out_of_reach));
    check_reach(out_of_reach);
}

// Which velocities a sweep works out.
enum class PullBack { none, outer, all };

// Whether it works out instead how predictions and velocities change along a direction. A velocity
// changes through the residual, which gives the Fisher matrix, and through the particle's own move.
enum class Derivative { none, gauss_newton, hessian };

struct Job {
    Index samples;
    PullBack pull_back;
    // A residual that does not depend on the predictions, the correlation loss's, can do without.
    bool predicts;
    Derivative derivative;

    Index jets() const {
        return derivative == Derivative::none ? 1 : 2;
    } // values, and perhaps changes
};

struct Plan {
    Index tile;   // samples
    Index chunks; // with more than one, threads own chunks of samples rather than groups
    std::vector<Index> group_starts;
    bool keep;      // a tile's activations are kept for the pull-back, not recomputed
    Index sign_run; // blocks that are pulled back together by their signs, or 0
    bool bits;      // only those are kept
    double tile_work;
    // Between two polls for an interrupt come this many tiles of each of this many chunks.
    Index slab_tiles, slab_chunks;
    int threads;

    Index groups() const { return Index(group_starts.size()) - 1; }
};

template <class T> Plan plan_sweep(const Cloud<T>& cloud, const Job& job, bool two_slopes);

} // namespace rhoflow
