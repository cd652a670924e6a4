// How a network, its samples and its motion are described to the kernels. Data only; see
// kernels.hpp.
//
// Particles lie along the SIMD lanes. A *block* is as many particles as two vectors have lanes,
// `Kernels::block_size`. A *block row* holds one number for each particle of a block. An array is
// *packed* if it is laid out [block][column][lane], with one block row for each column of theta, in
// the order a, w, b. The spare lanes of the last block hold massless copies of the last particle.
#pragma once

#include <cstdint>

#include "simd/activation_data.hpp"
#include "simd/loss_data.hpp"

namespace rhoflow {

// A read-only view of a network.
template <class T> struct Model {
    Index width, outputs, dim;
    Index inputs;           // dim, and one more if there is a bias
    Index parameters;       // of one particle: outputs + inputs
    const T* theta;         // packed
    const T* scaled_masses; // alpha * mass, [block][lane]
    Activation<T> activation;
    const T* direction; // a packed change in theta, read only by the stages of tangent.hpp
};

// Write access to a model's particles, for the kernels that move them. Both arrays are packed.
template <class T> struct Weights {
    T* theta;           // the same array as `Model::theta`
    T* carry = nullptr; // in SGD, what rounding took from the updates of theta; see carry.hpp
};
// Whether SGD keeps a carry in this precision, which it does in float32.
template <class T> inline constexpr bool carries_rounding = sizeof(T) == 4;

// The nonzero entries of a matrix. Those of a row lie from entries[starts[row]] to before
// entries[starts[row + 1]], in the order of their columns.
template <class T> struct SparseRows {
    struct Entry {
        std::int32_t column;
        T value;
    };
    const Index* starts = nullptr;
    const Entry* entries = nullptr;
};

// The samples that a kernel holds at once. Every array with a number for each sample and output,
// such as y, the predictions and the residuals, is laid out [output][stride].
template <class T> struct Tile {
    Index count;                // of samples
    Index x_stride, stride;     // between the samples of x; between the outputs of y
    const T* x;                 // [sample][x_stride]. With a bias, a 1 follows each sample's inputs
    const T* y;                 // softmax labels are one-hot
    Index first_sample = 0;     // the first sample's number in the data set
    const T* weights = nullptr; // a factor on each sample's loss; null if they are all 1
    // If x is null, these hold it and its transpose. Only input_products.hpp reads such a tile.
    SparseRows<T> by_sample = {}, by_input = {};
};

// A prediction or a position this large is a blow-up: a sum of its squares is about to overflow.
template <class T> inline constexpr T blow_up_limit = sizeof(T) == 4 ? T(1e15) : T(1e100);

// How well a network does on some samples. Kernels give sums over them, and a `Sweep` gives means.
struct Score {
    double loss;
    double correct;   // 1 for a sample whose predicted class is its label
    double magnitude; // |f| summed over the outputs, which shows a blow-up
};

// The parts of a particle, as indices into arrays that have an entry for each.
inline constexpr int part_a = 0, part_w = 1, part_b = 2, parts_per_particle = 3;

// How each part responds to its velocity v: it moves at rate * (v - decay * theta).
template <class T> struct Motion {
    T rate[parts_per_particle];  // 0 for a frozen part
    T decay[parts_per_particle]; // the weight decay
    const T* radius; // |w| at the start, [block][lane]; null unless w stays on its sphere
};

} // namespace rhoflow
