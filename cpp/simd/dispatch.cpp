#include "simd/dispatch.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace rhoflow {

// tables/particles.cpp defines one of these for each instruction set that is built.
namespace baseline {
extern const InstructionSet table;
}
namespace avx2 {
extern const InstructionSet table;
}
namespace avx512 {
extern const InstructionSet table;
}

std::vector<const InstructionSet*> available_instruction_sets() {
    std::vector<const InstructionSet*> sets;
#ifdef RHOFLOW_HAS_BASELINE
    sets.push_back(&baseline::table);
#endif
#ifdef RHOFLOW_HAS_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        sets.push_back(&avx2::table);
#endif
#ifdef RHOFLOW_HAS_AVX512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        sets.push_back(&avx512::table);
#endif
    if (sets.empty()) throw std::runtime_error("this build has no kernels for this processor");
    return sets;
}

static const InstructionSet& choose() {
    const auto sets = available_instruction_sets();
    const char* wanted = std::getenv("RHOFLOW_SIMD");
    if (!wanted || !*wanted) return *sets.back();
    std::string names;
    for (const InstructionSet* set : sets) {
        if (set->name == std::string(wanted)) return *set;
        names += (names.empty() ? "" : ", ") + std::string(set->name);
    }
    throw std::invalid_argument("RHOFLOW_SIMD is '" + std::string(wanted) +
                                "', but this processor runs only: " + names);
}

const InstructionSet& instruction_set() {
    static const InstructionSet& chosen = choose();
    return chosen;
}

} // namespace rhoflow
