// Threads: the team that runs a parallel region, and parallel loops and sums.
//
// Work is cut into pieces by its shape alone, and threads only share the pieces out. So results do
// not depend on how many threads there are. Every `work` is a rough count of vector operations,
// which decides how many threads are worth starting; see machine.hpp.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "parallel/function_ref.hpp"
#include "parallel/machine.hpp"
#include "simd/kernels.hpp"

namespace rhoflow {

bool has_openmp();

// Limits the size of the teams that the calling thread starts, and returns the setting before. A
// limit of 0 hands the choice back to OpenMP.
int set_thread_limit(int threads);

// Returns the size of the largest team that the calling thread may start.
int thread_limit();

// Caps OpenMP's own choice of a team's size, since OpenMP does not know of a container's quota.
void set_available_cores(int cores);

inline Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index multiple) { return ceil_divide(a, multiple) * multiple; }

// Cuts [0, count) into `pieces` runs of nearly equal length, and returns run number `piece`.
inline Range piece_of(Index count, Index pieces, Index piece) {
    return {count * piece / pieces, count * (piece + 1) / pieces};
}

// Returns how many pieces to cut work into: `wanted`, held between 1 and `machine::most_pieces` and
// rounded down to a power of two, so that most teams share the pieces evenly.
inline Index pieces_for(Index wanted) {
    return Index(std::bit_floor(std::size_t(std::clamp<Index>(wanted, 1, machine::most_pieces))));
}

// Returns how many threads to use for this much work in all, which comes in this many pieces.
inline int threads_for(double work, Index pieces) {
    const double useful = std::min(work / work_for_a_thread, double(pieces));
    return useful < 2 ? 1 : int(std::min(useful, double(thread_limit())));
}

// The threads that run one parallel region, as one of them sees it. Each has its own `Team`.
class Team {
  public:
    // What one member shows to the others.
    struct alignas(machine::line_pair) Flag {
        std::atomic<std::uint64_t> arrivals{0}; // how many barriers it has reached
        double busy_seconds = 0;                // its time in the region, without long waits
    };

    // A team of the calling thread alone.
    Team() = default;
    // `flags` has one entry for each of the `size` members, and is the same array for all of them.
    Team(int member, int size, Flag* flags) : member_(member), size_(size), flags_(flags) {}

    // This thread's number, in [0, size). The thread that began the region is member 0.
    int member() const { return member_; }
    int size() const { return size_; }

    // Returns this member's share of [0, count). The shares follow each other in the members'
    // order.
    Range share(Index count) const {
        return size_ == 1 ? Range{0, count} : piece_of(count, size_, member_);
    }

    // Returns once every member has called it. What each wrote before is then visible to all.
    void barrier();

    // Returns once another member has raised `counter` to at least `value`.
    void wait_for(const std::atomic<std::uint64_t>& counter, std::uint64_t value);

    // Returns the time that this member has spent in waits that outlasted its spinning.
    double idle_seconds() const { return idle_seconds_; }

  private:
    double idle_seconds_ = 0;
    int member_ = 0, size_ = 1;
    Flag* flags_ = nullptr;
    std::uint64_t arrivals_ = 0;
};

// Runs body(team) on each thread of a team, and returns when all are done. The team may have fewer
// than `threads` members. `work` is the region's total. The body must not throw.
void run_team(int threads, double work, FunctionRef<void(Team&)> body);

// Calls body(range) once on each thread, for ranges that together cover [0, count). `work` is the
// cost of one index. The ranges depend on the number of threads, so the result must not.
template <class Body> void parallel_for(Index count, double work, Body body) {
    work *= double(count);
    run_team(threads_for(work, count), work, [&](Team& team) { body(team.share(count)); });
}

// Returns the sum of body(range) over ranges that cover [0, count). `work` is the cost of one
// index. The ranges and the order of the sum do not depend on the number of threads.
template <class Body> double parallel_sum(Index count, double work, Body body) {
    const auto pieces = Index(
        std::clamp(double(count) * work / work_for_a_thread, 1.0, double(machine::most_pieces)));
    std::vector<double> sums(pieces);
    parallel_for(pieces, double(count) * work / double(pieces), [&](Range own) {
        for (Index piece = own.begin; piece < own.end; ++piece)
            sums[piece] = body(piece_of(count, pieces, piece));
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// Returns the sum of entry(i) for i in [0, count), for entries that cost only a few operations.
template <class Entry> double sum_of(Index count, Entry entry) {
    constexpr double entry_work = 4;
    return parallel_sum(count, entry_work, [&](Range own) {
        double sum = 0;
        for (Index i = own.begin; i < own.end; ++i) sum += entry(i);
        return sum;
    });
}

} // namespace rhoflow
