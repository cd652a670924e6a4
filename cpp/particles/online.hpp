// `OnlineSgd`, which runs plain batch-1 SGD on all threads. simd/online.hpp explains the method.
//
// Threads share out the particles, and exchange their shares of the prediction at every step.
#pragma once

#include <span>

#include "particles/activation.hpp"
#include "particles/plan.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

template <class T> class OnlineSgd {
  public:
    OnlineSgd(const Cloud<T>& cloud, const SampleStream& samples);

    // The kernel may take this many steps together, and rounds differently if they are split. So a
    // run's `first_step` should be a multiple of this.
    Index steps_at_once() const { return steps_at_once_; }

    // Moves the packed `theta` by a step of each size, on the samples from position `first_step`
    // on. Returns the number of steps taken. If that is fewer than asked for, the network has blown
    // up and theta means nothing.
    Index run(T* theta, const ActivationTable<T>& activation, const Motion<T>& motion,
              std::uint64_t first_step, std::span<const double> sizes);

  private:
    // A thread's own memory.
    struct Worker {
        TileReader<T> reader;
        Buffer<T> scratch, partials;
    };

    // `OnlineJob` explains most of these.
    const Cloud<T>& cloud_;
    const Loss loss_;
    const Index steps_at_once_;
    const bool defers_w_;
    const Index tile_; // the number of samples that are read at once
    const std::vector<Index> group_starts_;
    const Index groups_, workspace_step_;
    const double step_work_;
    std::vector<Worker> workers_;
    Buffer<T> workspace_;
};

} // namespace rhoflow
