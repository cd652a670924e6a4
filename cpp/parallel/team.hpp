// Threads. Work is cut into pieces by its shape alone, and threads only share the pieces out, so
// results do not depend on how many threads there are.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "parallel/function_ref.hpp"
#include "simd/kernels.hpp"

namespace rhoflow {

bool has_openmp();

// The calling thread's limit. 0 hands the choice back to OpenMP. Returns the setting before.
int set_thread_limit(int threads);
int thread_limit();
// OpenMP's own choice is held to this, since it does not know of a container's quota.
void set_available_cores(int cores);

inline Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index multiple) { return ceil_divide(a, multiple) * multiple; }

// Piece `piece` of `count` things cut into `pieces` near-equal runs.
inline Range piece_of(Index count, Index pieces, Index piece) {
    return {count * piece / pieces, count * (piece + 1) / pieces};
}

// A power of two, so that most teams share the pieces evenly. 256 is then the most useful threads.
inline Index pieces_for(Index wanted) {
    return Index(std::bit_floor(std::size_t(std::clamp<Index>(wanted, 1, 256))));
}

// Work is counted in vector operations, of which a core does about five a nanosecond.
// A thread is worth starting for this much:
inline constexpr double work_for_a_thread = 20e3;

// How many threads to use, for work that comes in this many pieces.
inline int threads_for(double work, Index pieces) {
    const double useful = std::min(work / work_for_a_thread, double(pieces));
    return useful < 2 ? 1 : int(std::min(useful, double(thread_limit())));
}

// One thread's view of those that run a parallel region.
class Team {
  public:
    struct alignas(128) Flag {
        std::atomic<std::uint64_t> arrivals{0};
        double busy_seconds = 0;
    };

    Team() = default;
    Team(int rank, int size, Flag* flags) : rank_(rank), size_(size), flags_(flags) {}

    int member() const { return rank_; }
    int size() const { return size_; }
    Range share(Index count) const {
        return size_ == 1 ? Range{0, count} : piece_of(count, size_, rank_);
    }

    // Returns once every member has arrived.
    void barrier();

    // Spins until another member has raised the counter this far.
    void wait_for(const std::atomic<std::uint64_t>& counter, std::uint64_t value);

    // The time that this member has spent in long waits.
    double idle_seconds() const { return idle_seconds_; }

  private:
    double idle_seconds_ = 0;
    int rank_ = 0, size_ = 1;
    Flag* flags_ = nullptr;
    std::uint64_t arrivals_ = 0;
};

// Runs the body, which must not throw, on up to this many threads at once.
void run_team(int threads, double work, FunctionRef<void(Team&)> body);

// Calls body(range) on shares of [0, count); `work` is for each of the count.
template <class Body> void parallel_for(Index count, double work, Body body) {
    work *= double(count);
    run_team(threads_for(work, count), work, [&](Team& team) { body(team.share(count)); });
}

// The sum of body(range) over fixed pieces of [0, count), in their order.
template <class Body> double parallel_sum(Index count, double work, Body body) {
    const auto pieces = Index(std::clamp(double(count) * work / work_for_a_thread, 1.0, 256.0));
    std::vector<double> sums(pieces);
    parallel_for(pieces, double(count) * work / double(pieces), [&](Range own) {
        for (Index piece = own.begin; piece < own.end; ++piece)
            sums[piece] = body(piece_of(count, pieces, piece));
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// The sum of entry(i), each of which costs little.
template <class Entry> double sum_of(Index count, Entry entry) {
    return parallel_sum(count, 4, [&](Range own) {
        double sum = 0;
        for (Index i = own.begin; i < own.end; ++i) sum += entry(i);
        return sum;
    });
}

} // namespace rhoflow
