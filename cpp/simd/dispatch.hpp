// Chooses the instruction set once, at run time, and gives access to its kernels.
#pragma once

#include <type_traits>
#include <vector>

#include "simd/kernels.hpp"

namespace rhoflow {

// Returns the instruction sets that were built and that this processor can run, the fastest last.
std::vector<const InstructionSet*> available_instruction_sets();

// Returns the one that the environment variable RHOFLOW_SIMD names, or else the fastest. Throws if
// the one named is not available.
const InstructionSet& instruction_set();

// Returns the table for float or for double.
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
