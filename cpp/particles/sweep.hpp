// `Sweep`, a pass of the tile kernel (simd/tile.hpp) over a batch of samples, on all threads.
//
// It gives a network's predictions, loss and velocities, or their changes along a direction.
// plan.hpp explains how the work is cut up.
#pragma once

#include "particles/activation.hpp"
#include "particles/plan.hpp"
#include "particles/sample_noise.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

// A sweep keeps its plan and its working memory from one run to the next.
template <class T> class Sweep {
  public:
    // Receives each block's finished velocity, [column][lane], on the thread that owns the block.
    // It may overwrite that and move the block's particles, which nothing reads again in this run.
    using Sink = FunctionRef<void(Index block, T* velocity)>;

    struct Request {
        const T* theta;                       // the particles, packed
        const ActivationTable<T>& activation; // it must be of the same kind in every run
        std::uint64_t position = 0;           // of the batch's first sample, in the stream
        bool with_loss = false;               // whether the score's `loss` and `correct` are wanted
        // If given, this gets the predictions, or with a derivative their changes, (batch,
        // outputs).
        T* predictions = nullptr;
        const T* scaled_masses = nullptr; // to use in place of the cloud's
        const T* direction = nullptr;     // of the derivative, packed
        const Gates* gates = nullptr;     // in place of the activation, in every run or in none
        // Predictions from which to take the residuals, in place of the network's, (batch,
        // outputs).
        const T* given_predictions = nullptr;
        // Whether slopes must keep their digits where the activation saturates. Only in double.
        bool exact_slopes = false;
        SampleNoise noise = {}; // it has dropout in every run or in none
    };

    // Each run reads `batch` samples of the stream. The cloud and the data must outlive the sweep.
    Sweep(const Cloud<T>& cloud, const SampleStream& samples, Index batch, PullBack pull_back,
          Forward forward = Forward::run, Derivative derivative = Derivative::none)
        : cloud_(cloud), samples_(samples), job_{batch, pull_back, forward, derivative} {}

    // Runs over one batch, hands the velocities to the sink, and returns the batch's mean score. It
    // throws if the user interrupts, or if a fitted activation is too narrow (`OutOfReach`).
    Score run(const Request& request, Sink sink);

    // The same, for a sweep without a pull-back.
    Score run(const Request& request) {
        return run(request, [](Index, T*) {});
    }

  private:
    using Kept = SweepPlan::Kept;

    // A thread's own memory.
    struct Worker {
        TileReader<T> reader;
        Buffer<T> predictions, residuals; // of one tile, [channel][stride]
        Buffer<T> predict_scratch;
        Buffer<T> activations; // of one block, for what is not kept
        Buffer<T> pull_back_scratch;
        Buffer<T> velocity;           // of the blocks in hand, if one tile holds the whole batch
        Buffer<T> noisy_targets = {}; // of one tile, if there is label noise
        Dropout dropout = {};         // of the tile in hand
    };
    // The memory that the threads working on one chunk share.
    struct Shared {
        Buffer<T> partials; // two sets of the groups' shares of the predictions
        Buffer<T> kept;     // what is kept of one tile, for all the blocks
    };
    struct alignas(machine::line_pair) ChunkScore : Score {};
    // Where a tile stands in the batch.
    struct TilePlace {
        Index chunk;
        Write write;   // it assigns the velocities if it is its chunk's first, and otherwise adds
        bool finishes; // whether the velocities are complete after it
    };

    void prepare(const Request& request);
    void run_slab(const Model<T>& model, const Request& request, Range chunks, Range tiles,
                  Sink sink);
    void run_tiles(const Model<T>& model, const Request& request, Index chunk, Range tiles,
                   Team& team, Worker& worker, Shared& shared, Sink sink);
    void predict(const Model<T>& model, const Tile<T>& tile, Range blocks, Worker& worker,
                 Shared& shared, T* partial);
    void pull_back(const Model<T>& model, const Tile<T>& tile, Range blocks, const T* u,
                   TilePlace place, Worker& worker, Shared& shared, Sink sink);
    TileActivations<T> activations_of(Index block, Worker& worker, Shared& shared) const;
    void finish_chunks(Sink sink);

    const Kernels<T>& kernels_ = kernels<T>();
    const TangentKernels<T>& tangent_ = in_precision<T>(instruction_set().tangent);
    const Cloud<T>& cloud_;
    const SampleStream samples_;
    const SweepJob job_;
    const Stages<T>* value_stages_ = nullptr; // the plain ones, the flow's or dropout's
    SweepPlan plan_{};
    Index kept_step_ = 0;            // from one block's kept entries to the next block's
    std::vector<Worker> workers_;    // for each thread
    std::vector<Shared> shared_;     // just one, or with several chunks one for each thread
    std::vector<ChunkScore> scores_; // for each chunk
    Buffer<T> velocities_;           // [chunk][block], unless one tile holds the whole batch
};

} // namespace rhoflow
