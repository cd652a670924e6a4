// A pass of the tile kernel over a batch of samples, on all threads.
#pragma once

#include "particles/activation.hpp"
#include "particles/plan.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

template <class T> class Sweep {
  public:
    // Gets each block's finished velocity, [row][lane], on the thread that owns the block. It may
    // overwrite that, and move the block: nothing reads the block again in this sweep.
    using Sink = FunctionRef<void(Index block, T* velocity)>;

    struct Request {
        const T* theta;
        const ActivationTable<T>& activation;
        std::uint64_t position = 0; // of the batch in the stream of samples
        bool with_loss = false;
        T* predictions = nullptr;         // (batch, outputs)
        const T* scaled_masses = nullptr; // in place of the cloud's
        const T* direction = nullptr;     // packed, as theta is
        const Gates* gates = nullptr;     // in place of the activation; in every run or in none
        const T* given_predictions =
            nullptr;               // predictions to take the residuals from, in place of its own
        bool exact_slopes = false; // even where the activation saturates; in double only
    };

    Sweep(const Cloud<T>& cloud, const SampleStream& samples, Index batch, PullBack pull,
          bool predicts = true, Derivative derivative = Derivative::none)
        : cloud_(cloud), samples_(samples), job_{batch, pull, predicts, derivative} {}

    // Both return means over the batch. The activation is of one kind in every run.
    Score run(const Request& request, Sink sink);
    Score run(const Request& request) {
        return run(request, [](Index, T*) {});
    }

  private:
    // A thread's own memory.
    struct Worker {
        TileReader<T> reader;
        Buffer<T> predictions, residuals, sums, activity, delta, velocity;
    };
    // Memory that the threads working on one chunk share.
    struct Exchange {
        Buffer<T> partials, kept;
    };
    struct alignas(alignment) ChunkScore : Score {};
    // A tile's chunk; whether it adds to earlier tiles' velocities; and whether it finishes them.
    struct Place {
        Index chunk;
        bool adds, finishes;
    };

    void prepare(bool two_slopes);
    void run_slab(const Model<T>& model, const Request& request, Range chunks, Range tiles,
                  Sink sink);
    void run_tiles(const Model<T>& model, const Request& request, Index chunk, Range tiles,
                   Team& team, Worker& worker, Exchange& exchange, Sink sink);
    void pull_back(const Model<T>& model, const Tile<T>& tile, Range blocks, const T* u,
                   Place place, Worker& worker, Exchange& exchange, Sink sink);
    Activity<T> activity(Index block, Worker& worker, Exchange& exchange) const;
    void finish_chunks(Sink sink);

    const Kernels<T>& kernels_ = kernels<T>();
    const TangentKernels<T>& tangent_ = in_precision<T>(instruction_set().tangent);
    const Cloud<T>& cloud_;
    const SampleStream samples_;
    const Job job_;
    const Stages<T>* value_stages_ = nullptr; // of this run
    Plan plan_{};
    Index kept_step_ = 0; // from block to block
    std::vector<Worker> workers_;
    std::vector<Exchange> exchanges_;
    std::vector<ChunkScore> scores_;
    Buffer<T> velocities_; // [chunk][block], unless one tile holds the batch
};

} // namespace rhoflow
