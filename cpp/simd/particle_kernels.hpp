// The tables of kernels that work on a network's particles. Data only; see kernels.hpp.
//
// network_data.hpp explains the layouts. Arrays of vectors must be aligned as a `Buffer` is. Unless
// it says otherwise, `block` is the number of a block, and `velocity` is that block's,
// [column][lane].
#pragma once

#include "simd/sgd_data.hpp"

namespace rhoflow {

// Which columns of the velocity a pull-back J' u works out: none, those of a, or all.
enum class PullBack { none, outer, all };

// Whether a result replaces what an array holds, or is added to it.
enum class Write { assign, add };

// Room for what one block's units give on a tile. Each array is [sample][lane].
template <class T> struct TileActivations {
    T* values; // sigma(z)
    T* slopes; // sigma'(z), unless the activation's slope follows from its value
    // The stages of tangent.hpp also keep dz and sigma''(z) dz, the changes along their direction.
    T* z_changes = nullptr;
    T* slope_changes = nullptr;
    bool keeps_changes = false; // if not, each block's changes overwrite the last block's
    // With dropout, both sigma and sigma' are kept, each times the factor of dropout.hpp.
    const Dropout* dropout = nullptr;
};

// The stages of the tile kernel that visit the particles; see tile.hpp.
template <class T> struct Stages {
    // Writes these blocks' share of the predictions to `partial`, [output][tile.stride]. The first
    // block's activations go to `kept`, and each later block's `kept_step` entries further on.
    // Scratch: outputs * tile.stride vectors.
    void (*predict)(const Model<T>&, const Tile<T>&, Range blocks, TileActivations<T> kept,
                    Index kept_step, T* scratch, T* partial);

    // Writes one block's activations to `kept` again, for a tile that had too many to keep them
    // all.
    void (*reactivate)(const Model<T>&, const Tile<T>&, Index block, TileActivations<T> kept);

    // Writes or adds the sum over the samples of u . grad sigma*, from the block's activations and
    // the residuals u, [output][tile.stride]. Scratch: tile.count block rows.
    void (*pull_back)(const Model<T>&, const Tile<T>&, Index block, TileActivations<T> kept,
                      const T* u, PullBack, Write, T* scratch, T* velocity);
};

// Where the signs of some blocks' pre-activations can be read.
template <class T> struct KeptSigns {
    const T* first; // the first block's
    Index step;     // in entries, from block to block
    bool as_bits;   // if not, these are the activations, whose signs are the same
};

// Faster stages for one output and ReLU or leaky ReLU; see signs.hpp. They are null on instruction
// sets where they would not pay.
template <class T> struct SignStages {
    // As `Stages::predict`, but it keeps only the signs, as bits in `kept.values`.
    decltype(Stages<T>::predict) predict;

    // Writes or adds g, the sum over the samples of sigma'(z) u x, to the columns of w and b. The
    // blocks' velocities follow each other. Scratch: tile.count block rows for each block, and for
    // `sign_scratch_blocks` more.
    void (*pull_back)(const Model<T>&, const Tile<T>&, Range blocks, KeptSigns<T>, const T* u,
                      Write, T* scratch, T* velocities);

    // Turns a block's g, summed over all the tiles, into its velocity.
    void (*finish)(const Model<T>&, Index block, T* velocity);
};
inline constexpr Index sign_scratch_blocks = 4;

// The particles that exert pair forces, each given by its Hermite series; see series.hpp.
template <class T> struct Series {
    Index dim, degree, stride;
    const T* directions;   // unit vectors, [source][dim]
    const T* coefficients; // of degrees 0 to `degree`, [source][stride]
    const T* weights;      // [source]
    T negligible;          // powers of a correlation below this are left out
};

// The eigenproblem of a positive semidefinite matrix; see symmetric_eigen.hpp.
struct EigenJob {
    Index size;
    Index stride;   // between rows. It is a whole number of block rows, whose spare lanes are 0
    double* rows;   // of the matrix, which are replaced by its orthonormal eigenvectors
    double* values; // gets their eigenvalues, in no order. They are NaN if the matrix is not finite
    double* scratch; // 2 stride + 3 eigen_steps_at_once size
    void (*poll)();  // is called now and then, and may throw
};
inline constexpr Index eigen_steps_at_once = 32; // QR steps whose rotations are applied together

template <class T> struct Kernels {
    Index block_size; // the number of particles in a block
    Index pass_rows;  // the number of samples that the multiply takes at once

    Stages<T> stages;
    SignStages<T> sign_stages;
    Stages<T> flow_stages;    // null in float32; see flow_stages.hpp
    Stages<T> dropout_stages; // these need `TileActivations::dropout`

    // As the `predict` of these stages, whose `reactivate` it calls; see many_outputs.hpp. The same
    // scratch is enough if tile.stride is at least twice `block_size`.
    void (*predict_many_outputs)(const Stages<T>&, const Model<T>&, const Tile<T>&, Range blocks,
                                 TileActivations<T> kept, Index kept_step, T* scratch, T* partial);

    // Writes the predictions f, the sum in order of `partials`, [group][output][tile.stride].
    void (*reduce)(const Tile<T>&, Index outputs, const T* partials, Index groups, T* f);

    // Writes the residuals u = -scale * dloss/df, unless `u` is null. Adds the tile's magnitudes to
    // `score`, unless that is null; and if `with_loss`, its losses and correct classes too.
    void (*residual)(Loss, const Tile<T>&, Index outputs, const T* f, T scale, T* u, Score* score,
                     bool with_loss);

    // Turns what `pull_back` gave for radial units, summed over all the tiles, into their velocity.
    void (*finish_radial)(const Model<T>&, Index block, T* velocity);

    // Turns the velocity into the drift v - decay * theta. On the sphere, w's loses its radial
    // part.
    void (*drift)(const Model<T>&, const Motion<T>&, Index block, T* velocity);

    // Moves a block by one step of a rule along its drift, adds the noise and constrains it.
    // `moments` is the rule's state for this block, [moment][column][lane].
    void (*descend)(const Model<T>&, const Motion<T>&, const SgdStep&, const RuleSettings&,
                    Index block, Weights<T>, const T* drift, T* moments);

    // Writes a block's weights to `noisy`, with normal noise on those that move.
    void (*add_weight_noise)(const Model<T>&, const Motion<T>&, const SgdStep&, Index block,
                             T deviation, T* noisy);

    // Rescales each w of a block to its first length, if the motion is on the sphere.
    void (*constrain)(const Model<T>&, const Motion<T>&, Index block, Weights<T>);

    // Takes a batch-1 step on each sample of the tile. Returns their number, or that of the steps
    // before a blow-up. Scratch, zeroed before the first call: dim + outputs block rows.
    Index (*online)(const Model<T>&, const Motion<T>&, const Tile<T>&, const OnlineJob<T>&,
                    Weights<T>, T* scratch);

    // Writes out[row][lane] = sum over k < depth of scalars[row][k] * panel[k][lane].
    void (*product)(Index rows, const T* scalars, Index depth, const T* panel, T* out);

    // Writes to[column][row] = from[row][column]. Neither array need be aligned.
    void (*transpose)(Index rows, Index columns, const T* from, Index from_stride, T* to,
                      Index to_stride);

    // This works in double, whatever T is.
    void (*symmetric_eigen)(const EigenJob&);

    // Adds some sources' terms to the pair sums of a block of targets. series.hpp gives the
    // formula, and the layout of `targets` and `sums`. Scratch: a block row for each source.
    void (*add_series)(const Series<T>&, Range sources, const T* targets, T* scratch, T* sums);

    // Writes four standard normals for each lane of a block, [4][lane]. They depend only on the
    // seed, stream, step, quartet and the lane's owner, which is min(first + lane, last).
    void (*normal_quartets)(std::uint64_t seed, Stream, std::uint64_t step, std::uint32_t quartet,
                            std::uint32_t first, std::uint32_t last, T* normals);

    // Writes derivative 0, 1 or 2 of the activation at `count` points. Neither array need be
    // aligned.
    void (*evaluate)(const Activation<T>&, int derivative, const T* z, Index count, T* out);
};

// The tile kernel, differentiated along `Model::direction`; see tangent.hpp. Predictions and
// residuals here have twice as many rows: one for each output, and then one for each one's change.
template <class T> struct TangentKernels {
    // `pull_back` gives the change in all the velocity's columns. These stages need twice
    // the scratch of the plain ones.
    Stages<T> stages;

    // Writes the second half of u, du = -scale * (d2loss/df2) df, from both halves of f.
    void (*residual_change)(Loss, const Tile<T>&, Index outputs, const T* f, T scale, T* u);
};

} // namespace rhoflow
