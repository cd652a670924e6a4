// What the system knows of this process and its threads. Outside Linux it is taken to know nothing.
#pragma once

#include <vector>

namespace rhoflow {

// A thread's affinity mask.
using Cores = std::vector<unsigned long>;

Cores cores_of_thread();
void move_thread_to(const Cores& cores);

// Whether this process came from a fork, and has run no new program since.
bool is_forked_copy();

// Whether the library that holds this function was loaded before ours, and so for another's use.
bool loaded_before_us(int (*function)());

} // namespace rhoflow
