// Lets the host program stop a long computation.
#pragma once

#include <chrono>

namespace rhoflow {

// Set once by the host. It stops the computation by throwing.
inline void (*interrupt_check)() = nullptr;

// Long computations call this between parallel regions, about every `work_between_polls`.
inline void poll_interrupt() {
    using Clock = std::chrono::steady_clock;
    thread_local Clock::time_point next;
    const auto now = Clock::now();
    if (now < next || !interrupt_check) return;
    next = now + std::chrono::milliseconds(50);
    interrupt_check();
}

inline constexpr double work_between_polls = 1e8;

} // namespace rhoflow
