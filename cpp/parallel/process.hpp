// Questions to the operating system about this process and its threads.
//
// Only Linux is asked. Elsewhere the masks are empty and the answers are false.
#pragma once

#include <vector>

namespace rhoflow {

// An affinity mask, with a bit for each core on which a thread may run.
using Cores = std::vector<unsigned long>;

// These read and set the calling thread's mask.
Cores cores_of_thread();
void move_thread_to(const Cores& cores);

// Returns whether this process came from a fork, and has run no new program since.
bool is_forked_copy();

// Returns whether the library that holds this function was loaded before ours. If so, some other
// library needed it and may have used it already.
bool loaded_before_us(int (*function)());

} // namespace rhoflow
