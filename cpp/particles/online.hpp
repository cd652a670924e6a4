// Plain batch-1 SGD, a block of steps at a time, on all threads. See simd/online.hpp.
#pragma once

#include <span>

#include "particles/activation.hpp"
#include "particles/plan.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

template <class T> class OnlineSgd {
  public:
    OnlineSgd(const Cloud<T>& cloud, const SampleStream& samples);

    // Blocks are counted from `first_step`, which should be a multiple of this.
    Index block_steps() const { return block_steps_; }

    // Returns the number of steps taken before a blow-up, after which theta means nothing.
    Index run(T* theta, const ActivationTable<T>& activation, const Motion<T>& motion,
              std::uint64_t first_step, std::span<const double> sizes);

  private:
    struct Worker {
        TileReader<T> reader;
        Buffer<T> scratch, partials;
    };

    const Cloud<T>& cloud_;
    const Loss loss_;
    const Index block_steps_;
    const bool products_;
    const Index tile_; // steps read at once
    const std::vector<Index> group_starts_;
    const Index groups_, workspace_step_;
    const double step_work_;
    std::vector<Worker> workers_;
    Buffer<T> workspace_;
};

} // namespace rhoflow
