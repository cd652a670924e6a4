#include "parallel/team.hpp"

#include <chrono>
#include <climits>
#include <pthread.h>
#include <thread>
#include <utility>

#include "parallel/process.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace rhoflow {

namespace {

thread_local int chosen_limit = 0;
int available_cores = INT_MAX;

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

} // namespace

int set_thread_limit(int threads) { return std::exchange(chosen_limit, threads); }

void set_available_cores(int cores) { available_cores = std::max(cores, 1); }

void Team::barrier() {
    if (size_ == 1) return;
    flags_[rank_].arrivals.store(++arrivals_, std::memory_order_release);
    for (int other = 0; other < size_; ++other) wait_for(flags_[other].arrivals, arrivals_);
}

void Team::wait_for(const std::atomic<std::uint64_t>& counter, std::uint64_t value) {
    const auto arrived = [&] { return counter.load(std::memory_order_acquire) >= value; };
    for (int turn = 0; turn < 500; ++turn, relax())
        if (arrived()) return;
    // The member awaited may have lost its core, and need this one.
    const double started = now();
    while (!arrived()) std::this_thread::yield();
    idle_seconds_ += now() - started;
}

#ifdef _OPENMP

namespace {

// OpenMP's threads do not survive a fork, and libgomp would wait for them for ever. The fork may
// have come before we were loaded, and after another library, such as torch, had started them.
bool forked = loaded_before_us(omp_get_max_threads) && is_forked_copy();
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

const bool binds_threads = omp_get_proc_bind() != omp_proc_bind_false;

// Under OMP_PROC_BIND, OpenMP binds member k of every team to the same place. That stands, with two
// exceptions. The caller keeps its own cores, since the threads and processes that it starts
// inherit them. And under a chosen limit, by which workers and ranks share out a job's cores, all
// members take the caller's.
void place_member(int rank, const Cores& of_caller, bool shares_cores) {
    thread_local const Cores place = cores_of_thread();
    const Cores& wanted = rank == 0 || shares_cores ? of_caller : place;
    if (cores_of_thread() != wanted) move_thread_to(wanted);
}

} // namespace

bool has_openmp() { return true; }

int thread_limit() {
    if (forked) return 1;
    return chosen_limit ? chosen_limit : std::min(omp_get_max_threads(), available_cores);
}

// When other threads hold the cores (NumPy's spin for 0.1 s after a product), a region waits a few
// milliseconds for its last member. After such a stall, regions shorter than that run alone a
// while. On a crowded machine, members that meet at every step wait for each other's turn on a
// core, and take many times as long as one would. After two such regions, all run alone a while.
void run_team(int threads, double work, FunctionRef<void(Team&)> body) {
    constexpr double stall_seconds = 1e-3, stall_work = 2e7, respite = 8;
    thread_local double alone_until = 0, all_alone_until = 0;
    thread_local bool crowded = false;
    if (threads == 1 || forked || now() < (work < stall_work ? alone_until : all_alone_until)) {
        Team alone;
        return body(alone);
    }
    std::vector<Team::Flag> flags(threads);
    const Cores of_caller = binds_threads ? cores_of_thread() : Cores{};
    const bool shares_cores = chosen_limit != 0;
    const double started = now();
#pragma omp parallel num_threads(threads)
    {
        Team team(omp_get_thread_num(), omp_get_num_threads(), flags.data());
        if (binds_threads) place_member(team.member(), of_caller, shares_cores);
        const double joined = now();
        body(team);
        flags[team.member()].busy_seconds = now() - joined - team.idle_seconds();
    }
    const double ended = now();
    if (ended - started < stall_seconds) return;
    const auto least_busy = std::ranges::min_element(flags, {}, &Team::Flag::busy_seconds);
    const double lost = ended - started - threads * least_busy->busy_seconds;
    if (lost > stall_seconds) alone_until = ended + std::min(respite * lost, 0.1);

    double wasted = ended - started;
    for (const Team::Flag& flag : flags) wasted -= 1.5 * flag.busy_seconds;
    if (std::exchange(crowded, wasted > 10 * stall_seconds) && crowded)
        alone_until = all_alone_until = ended + std::min(respite * wasted, 5.0);
}

#else

bool has_openmp() { return false; }

int thread_limit() { return 1; }

void run_team(int, double, FunctionRef<void(Team&)> body) {
    Team alone;
    body(alone);
}

#endif

} // namespace rhoflow
