// Allocation of aligned memory, with reuse of large allocations.
#pragma once

#include "parallel/machine.hpp"
#include "simd/kernels.hpp"

namespace rhoflow {

// Returns uninitialised memory that is aligned to `machine::line_pair`, and shares no such pair of
// cache lines with any other allocation. Throws std::bad_alloc if there is none.
void* allocate(Index bytes);

// Gives back memory from `allocate`. `bytes` must be the size that was asked for.
void release(void* memory, Index bytes);

} // namespace rhoflow
