// The constants that were tuned to the machine: sizes of caches and pages, and when threads pay.
//
// They suit the processor of docs/speed.md. None is read from the running machine, because some of
// them decide how a sum is cut into pieces, and so how it rounds. This header holds only numbers
// and includes nothing of ours, so the code in simd/ may use it too.
#pragma once

#include <cstddef>

namespace rhoflow::machine {

using Bytes = std::ptrdiff_t;
inline constexpr Bytes kibibyte = 1 << 10, mebibyte = 1 << 20;

// Memory

inline constexpr Bytes cache_line = 64;
// A processor fetches cache lines in pairs, so what different threads write is kept this far apart.
inline constexpr Bytes line_pair = 2 * cache_line;
// Rows whose length is a multiple of this fall into a few sets of the cache, and evict each other.
inline constexpr Bytes colliding_stride = 256;
inline constexpr Bytes page = 4 * kibibyte, huge_page = 2 * mebibyte;
// The system clears every page that it hands out, which can take longer than the work done on it.
// So a thread keeps freed allocations of at least the first size, up to the second size in all.
inline constexpr Bytes least_spare_allocation = 128 * kibibyte, most_spare_memory = 128 * mebibyte;
// This many entries lie between two threads' workspaces, so that neither prefetches the other's.
inline constexpr std::ptrdiff_t prefetch_gap = 8192;

// Caches

// An operand that is read again and again is cut to this size, to stay in the first-level cache.
inline constexpr Bytes first_level_cache = 32 * kibibyte;
// Particles that take less than this stay in the cache, and need no prefetching.
inline constexpr Bytes cached_particles = mebibyte;
// A tile of samples is made twice as long if its activations then still take no more than this.
inline constexpr Bytes long_tile_activations = 2 * mebibyte;
// A tile's activations, the particles and their velocities are taken to fit the caches up to this.
inline constexpr Bytes all_caches = 24 * mebibyte;
// A matrix that is larger than this will not be read again from the cache, so it is written past
// it.
inline constexpr Bytes streamed_matrix = 32 * mebibyte;
// Up to this size of the particles, each thread visits all of them and takes a share of the
// samples.
inline constexpr Bytes few_particles = 256 * kibibyte;
// Each such share of the samples needs its own copy of the velocities. The copies may take this
// much.
inline constexpr Bytes velocity_copies = 32 * mebibyte;

// Threads. Work is counted in vector operations, of which a core does about five a nanosecond.

// A thread is worth starting for this much work.
inline constexpr double work_for_a_thread = 20e3;
// A barrier costs about a quarter of what starting a thread does.
inline constexpr int barriers_for_a_thread = 4;
// Batch-1 SGD's threads exchange their predictions at each step. Between chiplets that takes 0.4
// us, an eighth of what a thread is otherwise given.
inline constexpr int exchanges_for_a_thread = 8;
// Work is cut into at most this many pieces, so more threads than this are of no use.
inline constexpr std::ptrdiff_t most_pieces = 256;
// A waiting thread spins this often before it offers its core to others.
inline constexpr int spins_before_yielding = 500;

// Interrupts

// A long computation leaves its parallel region after about this much work, to poll for Ctrl-C.
inline constexpr double work_between_polls = 1e8;
// A poll takes Python's lock, so it is made no more often than this.
inline constexpr int milliseconds_between_polls = 50;

// Stalls. When other threads hold the cores (NumPy's spin for 0.1 s after a product), a parallel
// region waits a few milliseconds for its last member. See `run_team`.

// A region that loses this long to waiting has stalled.
inline constexpr double stall_seconds = 1e-3;
// A region with less work than this is shorter than a stall.
inline constexpr double stall_work = 2e7;
// A region that loses this long, beyond `crowded_slowdown` times its members' working time,
// suggests that the machine has more running threads than cores.
inline constexpr double crowded_seconds = 10 * stall_seconds, crowded_slowdown = 1.5;
// Regions then run on one thread for this multiple of the time lost, up to the two limits below.
inline constexpr double serial_time_factor = 8;
inline constexpr double most_serial_seconds_after_stall = 0.1, most_serial_seconds_if_crowded = 5;

} // namespace rhoflow::machine

namespace rhoflow {
using machine::work_between_polls, machine::work_for_a_thread; // these two are used throughout
}
