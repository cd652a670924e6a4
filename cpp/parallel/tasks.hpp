// Tasks that may run in any order, and whose cost is known only roughly.
#pragma once

#include "parallel/buffer.hpp"
#include "parallel/interrupt.hpp"

namespace rhoflow {

template <class T> class Tasks {
  public:
    // Each thread gets `scratch` entries of its own. With `nested`, the caller is itself a task.
    explicit Tasks(Index scratch, bool nested = false)
        : size_(scratch), nested_(nested), scratch_(nested ? 1 : thread_limit()) {}

    // Calls body(task, scratch) for each task, of about this much work. The team stops now and
    // then, for the calling thread to poll for an interrupt.
    template <class Body> void run(Index count, double work, Body body) {
        using Clock = std::chrono::steady_clock;
        const int threads = nested_ ? 1 : threads_for(work * double(count), count);
        for (int rank = 0; rank < threads; ++rank)
            if (!scratch_[rank].data()) scratch_[rank] = Buffer<T>(size_);
        const auto at_once = Index(std::clamp(work_for_a_thread / 4 / work, 1.0, 1e3));

        std::atomic<Index> next{0};
        while (next < count) {
            if (!nested_) poll_interrupt();
            const auto deadline = Clock::now() + std::chrono::milliseconds(50);
            run_team(threads, work * double(count - next), [&](Team& team) {
                for (Index first; (first = next.fetch_add(at_once)) < count;) {
                    for (Index task = first; task < std::min(count, first + at_once); ++task)
                        body(task, scratch_[team.member()].data());
                    if (Clock::now() > deadline) break;
                }
            });
        }
    }

  private:
    const Index size_;
    const bool nested_;
    std::vector<Buffer<T>> scratch_;
};

} // namespace rhoflow
