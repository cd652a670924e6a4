// How a sweep, which is one pass of the tile kernel over a batch, is cut into pieces.
//
// Particles are cut into *groups* of blocks, and samples into *chunks* of tiles. Either there is
// one chunk, and threads share out the groups and meet at each tile; or threads share out the
// chunks, and each visits all the particles. The groups, chunks and tiles follow from the shape
// alone, so sums have the same order on any number of threads. A *slab* is the work between two
// polls for an interrupt.
#pragma once

#include <vector>

#include "particles/activation.hpp"
#include "particles/cloud.hpp"

namespace rhoflow {

// Returns the vector operations that predicting takes, for one sample and one block.
inline double forward_work(Shape shape) {
    constexpr Index beyond_product = 4; // for each vector: the activation, and the sums
    return 2.0 * double(shape.parameters() + beyond_product);
}

// Cuts the blocks into groups of at least `least_blocks`, or else into one group. Returns each
// group's first block, and then the end. Threads own whole groups, so their number is a power of
// two.
std::vector<Index> group_starts(Index blocks, Index least_blocks);

// Throws whatever went wrong during a slab: a failed sum over the ranks, or a pre-activation beyond
// a fitted activation's reach. Slabs differ from rank to rank, so ranks compare their reach only
// after the `last` one.
template <class T>
void check_slab(const Cloud<T>& cloud, const ActivationTable<T>& activation, T& out_of_reach,
                bool last) {
    if (cloud.ranks) cloud.ranks->rethrow();
    if (cloud.ranks && !(last && activation.is_piecewise())) return;
    out_of_reach = T(cloud.sum_over_ranks(out_of_reach));
    check_reach(out_of_reach);
}

// Whether a sweep works out the predictions. It may skip them if it wants only velocities and the
// residual does not depend on them, as the correlation loss's does not.
enum class Forward { run, skip };

// Whether a sweep gives the predictions and velocities themselves, or their changes along a
// direction in the particles. The change in the predictions is the push-forward J v.
enum class Derivative {
    none,
    gauss_newton, // a velocity changes only through the residuals, which gives the Fisher matrix
    hessian       // it changes through its particle's own move as well
};

// What a sweep has to do.
struct SweepJob {
    Index samples;
    PullBack pull_back;
    Forward forward;
    Derivative derivative;

    bool predicts() const { return forward == Forward::run; }
    bool pulls_back() const { return pull_back != PullBack::none; }
    bool differentiates() const { return derivative != Derivative::none; }
    // Each output has a channel for its value, and with a derivative one for its change.
    Index channels_per_output() const { return differentiates() ? 2 : 1; }
};

// How a sweep does its job.
struct SweepPlan {
    // What the forward stage keeps of a tile for the pull-back. If nothing is kept, the pull-back
    // works out each block's activations again.
    enum class Kept { nothing, activations, signs };

    Index tile; // the number of samples in one
    Index chunks;
    std::vector<Index> group_starts;
    Kept kept;
    bool many_outputs; // whether simd/many_outputs.hpp makes the predictions
    // How many blocks simd/signs.hpp pulls back at once, or 0 if the plain pull-back is used.
    Index sign_run;
    double tile_work; // for all the particles
    // A slab has this many tiles of each of this many chunks.
    Index slab_tiles, slab_chunks;
    int threads;

    Index groups() const { return Index(group_starts.size()) - 1; }
    bool uses_signs() const { return sign_run > 0; }
};

// Chooses a sweep's tiles, groups, chunks, slabs and threads.
// `two_slopes` says that simd/signs.hpp applies to the activation and the inputs.
template <class T>
SweepPlan plan_sweep(const Cloud<T>& cloud, const SweepJob& job, bool two_slopes);

} // namespace rhoflow
