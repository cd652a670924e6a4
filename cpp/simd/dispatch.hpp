// Chooses the instruction set, once, at run time.
#pragma once

#include <type_traits>
#include <vector>

#include "simd/kernels.hpp"

namespace rhoflow {

// Those that this processor can run, the fastest last.
std::vector<const InstructionSet*> available_instruction_sets();

// The fastest, or the one that RHOFLOW_SIMD names. Throws if that one is not available.
const InstructionSet& instruction_set();

template <class T, template <class> class Table>
const Table<T>& in_precision(const Precisions<Table>* tables) {
    if constexpr (std::is_same_v<T, float>) {
        return tables->float32;
    } else {
        return tables->float64;
    }
}

template <class T> const Kernels<T>& kernels() {
    return in_precision<T>(instruction_set().particles);
}

} // namespace rhoflow
