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

thread_local int chosen_limit = 0; // 0 if the choice is OpenMP's
int available_cores = INT_MAX;

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

// Tells the processor that this thread is spinning.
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
    flags_[member_].arrivals.store(++arrivals_, std::memory_order_release);
    for (int other = 0; other < size_; ++other) wait_for(flags_[other].arrivals, arrivals_);
}

void Team::wait_for(const std::atomic<std::uint64_t>& counter, std::uint64_t value) {
    const auto arrived = [&] { return counter.load(std::memory_order_acquire) >= value; };
    for (int turn = 0; turn < machine::spins_before_yielding; ++turn, relax())
        if (arrived()) return;
    // The member that this one waits for may have lost its core, and need this one to make
    // progress.
    const double started = now();
    while (!arrived()) std::this_thread::yield();
    idle_seconds_ += now() - started;
}

#ifdef _OPENMP

namespace {

// Whether this process is a forked child, which must then run on one thread. OpenMP's threads do
// not survive a fork, and libgomp would wait for them for ever. The fork may have come before this
// library was loaded, and after another one, such as torch, had started those threads.
bool forked = loaded_before_us(omp_get_max_threads) && is_forked_copy();
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

const bool binds_threads = omp_get_proc_bind() != omp_proc_bind_false;

// Sets the cores of the calling member under OMP_PROC_BIND, where OpenMP binds member k of every
// team to the same place. That binding stands, with two exceptions. The thread that began the
// region keeps its own cores, since the threads and processes that it starts inherit them. And with
// `shares_cores` all members take that thread's cores: a chosen limit means that several workers or
// ranks divide a job's cores, and their teams must not all land on the same places.
void place_member(int member, const Cores& of_caller, bool shares_cores) {
    thread_local const Cores place = cores_of_thread();
    const Cores& wanted = member == 0 || shares_cores ? of_caller : place;
    if (cores_of_thread() != wanted) move_thread_to(wanted);
}

// Notices when threads lose more time than they save, and makes regions run serially for a while.
//
// A stall is a wait for a member whose core is held by some other thread. After one, regions that
// are shorter than a stall run serially. On a crowded machine, members that meet at every step wait
// for each other's turn on a core, and take many times as long as one thread would. After two such
// regions in a row, all regions run serially.
class StallGuard {
  public:
    bool wants_serial(double work) const {
        return now() < (work < machine::stall_work ? short_serial_until_ : all_serial_until_);
    }

    void note_region(double started, double ended, const std::vector<Team::Flag>& flags) {
        using namespace machine;
        const double elapsed = ended - started;
        if (elapsed < stall_seconds) return;
        const auto least_busy = std::ranges::min_element(flags, {}, &Team::Flag::busy_seconds);
        const double lost = elapsed - double(flags.size()) * least_busy->busy_seconds;
        if (lost > stall_seconds)
            short_serial_until_ =
                ended + std::min(serial_time_factor * lost, most_serial_seconds_after_stall);

        double wasted = elapsed;
        for (const Team::Flag& flag : flags) wasted -= crowded_slowdown * flag.busy_seconds;
        const bool was_crowded = std::exchange(crowded_, wasted > crowded_seconds);
        if (was_crowded && crowded_)
            short_serial_until_ = all_serial_until_ =
                ended + std::min(serial_time_factor * wasted, most_serial_seconds_if_crowded);
    }

  private:
    double short_serial_until_ = 0, all_serial_until_ = 0;
    bool crowded_ = false;
};

} // namespace

bool has_openmp() { return true; }

int thread_limit() {
    if (forked) return 1;
    return chosen_limit ? chosen_limit : std::min(omp_get_max_threads(), available_cores);
}

void run_team(int threads, double work, FunctionRef<void(Team&)> body) {
    thread_local StallGuard guard;
    if (threads == 1 || forked || guard.wants_serial(work)) {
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
    guard.note_region(started, now(), flags);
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
