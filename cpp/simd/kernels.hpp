// What the rest of the core sees of the SIMD layer: plain structs, and tables of functions.
//
// The headers named *_data.hpp and *kernels.hpp are shared: the rest of the core includes them, and
// so does the code for every instruction set. The linker would keep just one copy of any function
// defined in them, and that copy might need AVX-512. So they hold data only, with no member
// functions and no standard containers. dispatch.hpp chooses an instruction set at run time. All
// other headers in this folder are compiled only within one instruction set's namespace.
#pragma once

#include "simd/particle_kernels.hpp"

namespace rhoflow {

// Each of these has a header of its own, such as gram_kernels.hpp.
template <class T> struct GramKernels;
template <class T> struct LangevinKernels;
struct GridKernels;
struct NaturalKernels;
struct FlowKernels;

// A table of kernels in both precisions.
template <template <class> class Table> struct Precisions {
    Table<float> float32;
    Table<double> float64;
};

// All the kernels for one instruction set. Each table is compiled from its own file in tables/.
struct InstructionSet {
    const char* name;
    const Precisions<Kernels>* particles;
    const Precisions<TangentKernels>* tangent;
    const Precisions<GramKernels>* gram;
    const Precisions<LangevinKernels>* langevin;
    const GridKernels* grid;
    const NaturalKernels* natural;
    const FlowKernels* flow;

    // Writes `words_per_draw` random words of a stream, from number draw * words_per_draw on. They
    // are the same on every instruction set.
    void (*random_words)(std::uint64_t seed, Stream, std::uint64_t draw, std::uint64_t* words);
};

} // namespace rhoflow
