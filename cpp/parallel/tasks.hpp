// `Tasks`, a parallel loop for tasks that may run in any order and whose cost is known only
// roughly.
//
// Threads take the next task as they become free, so no result may depend on which thread ran it.
#pragma once

#include "parallel/buffer.hpp"
#include "parallel/interrupt.hpp"

namespace rhoflow {

template <class T> class Tasks {
  public:
    // Each thread gets `scratch` entries of working memory. `nested` says that the caller is itself
    // a task, in which case everything runs on the calling thread and nothing polls for an
    // interrupt.
    explicit Tasks(Index scratch, bool nested = false)
        : scratch_size_(scratch), nested_(nested), scratch_(nested ? 1 : thread_limit()) {}

    // Calls body(task, the thread's scratch) for each task in [0, count). `work` is the rough cost
    // of one, in vector operations. The team stops now and then, so that the calling thread can
    // poll for an interrupt. The body must not throw.
    template <class Body> void run(Index count, double work, Body body) {
        using Clock = std::chrono::steady_clock;
        const int threads = nested_ ? 1 : threads_for(work * double(count), count);
        for (int member = 0; member < threads; ++member)
            if (!scratch_[member].data()) scratch_[member] = Buffer<T>(scratch_size_);
        // Small tasks are claimed several at a time, so that threads seldom contend for the
        // counter.
        constexpr double work_at_once = work_for_a_thread / 4, most_at_once = 1e3;
        const auto at_once = Index(std::clamp(work_at_once / work, 1.0, most_at_once));

        std::atomic<Index> next{0};
        while (next < count) {
            if (!nested_) poll_interrupt();
            const auto deadline =
                Clock::now() + std::chrono::milliseconds(machine::milliseconds_between_polls);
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
    const Index scratch_size_;
    const bool nested_;
    std::vector<Buffer<T>> scratch_;
};

} // namespace rhoflow
