// Lets the host program, which is Python, stop a long computation when the user presses Ctrl-C.
#pragma once

#include <chrono>

#include "parallel/machine.hpp"

namespace rhoflow {

// The host sets this once. The function stops the computation by throwing.
inline void (*interrupt_check)() = nullptr;

// Throws if the user has interrupted. Long computations call this between parallel regions, after
// about every `work_between_polls`. A call that comes too soon after the last check does nothing.
inline void poll_interrupt() {
    using Clock = std::chrono::steady_clock;
    thread_local Clock::time_point next;
    const auto now = Clock::now();
    if (now < next || !interrupt_check) return;
    next = now + std::chrono::milliseconds(machine::milliseconds_between_polls);
    interrupt_check();
}

} // namespace rhoflow
