// Aligned blocks of memory.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// No two blocks share a cache line, or the pair of lines that a processor fetches together.
inline constexpr Index alignment = 128;

void* allocate(Index bytes);
void release(void* block, Index bytes);

} // namespace rhoflow
