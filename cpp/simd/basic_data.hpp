// Indices, ranges and the names of the random streams. Data only; see kernels.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rhoflow {

using Index = std::ptrdiff_t;

// The indices from `begin` up to, but not including, `end`.
struct Range {
    Index begin, end;
};

// What random numbers are for. With the same seed, different streams are independent. The values
// are part of the generator's key, so changing one would change every seeded run.
enum class Stream : std::uint32_t {
    samples = 1, // the samples of SGD's batches, drawn with replacement
    shuffle,     // the permutation of each epoch
    noise,       // the noise on a network's particles
    inputs,      // a population's inputs
    labels,      // a population's labels, and their noise
    walk,        // the noise on Langevin particles in a potential
    choices,     // Metropolis's test, exits through a wall, and the adaptive natural step's signs
    dropout,     // which units each sample of a batch drops
    label_noise, // the noise on a batch's targets
    weight_noise // the noise on the point at which SGD takes its velocity
};

// How many 64-bit words one call of `InstructionSet::random_words` writes.
inline constexpr Index words_per_draw = 64;

} // namespace rhoflow
