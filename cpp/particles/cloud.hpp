// `Cloud`, a network's particles and masses, packed into blocks as the kernels want them.
#pragma once

#include <cmath>

#include "parallel/buffer.hpp"
#include "parallel/ranks.hpp"
#include "particles/packing.hpp"

namespace rhoflow {

// The sizes of a network: its N particles, each with `outputs` entries of a and `dim` of w.
struct Shape {
    Index width, outputs, dim;
    bool bias;

    // The length of (w, b).
    Index inputs() const { return bias ? dim + 1 : dim; }
    // D, the number of columns of theta.
    Index parameters() const { return outputs + inputs(); }
    int part_of(Index column) const {
        return column < outputs ? part_a : column < outputs + dim ? part_w : part_b;
    }
};

// A cloud never changes. A dynamic keeps its own packed copy of theta, and uses the cloud for the
// shape, the masses and the start. simd/network_data.hpp explains the packed layout.
template <class T> class Cloud {
  public:
    // `theta` is (width, parameters). `masses` is (width), or null for 1 / width each. With
    // `ranks`, these are one rank's share of a network's particles, and all the ranks must make the
    // same calls in the same order.
    Cloud(Shape shape, double alpha, const T* theta, const double* masses,
          std::shared_ptr<Ranks> ranks = {})
        : shape(shape), alpha(alpha), block_size(kernels<T>().block_size),
          blocks(ceil_divide(shape.width, block_size)),
          block_entries(shape.parameters() * block_size), theta(packed(theta)),
          scaled_masses(scale(masses)), ranks(std::move(ranks)) {}

    // Packs an array that is (width, parameters). `packed` must be as large as `theta`.
    void pack(const T* array, T* packed) const {
        pack_particles(array, shape.width, shape.parameters(), packed);
    }

    // Returns the kernels' view of a network with this shape and these masses, and with its
    // particles at the packed `positions`.
    Model<T> model(const T* positions, Activation<T> activation = {}) const {
        return {shape.width, shape.outputs,        shape.dim,  shape.inputs(), shape.parameters(),
                positions,   scaled_masses.data(), activation, nullptr};
    }

    // Copies block b, given as [column][lane], to its rows of `out`, which is (width, parameters).
    void unpack_block(Index b, const T* packed, T* out) const {
        rhoflow::unpack_block(packed, std::min(block_size, shape.width - b * block_size),
                              shape.parameters(), block_size, out + b * block_entries);
    }

    // Returns |w| for each particle, [block][lane].
    Buffer<T> radii() const {
        Buffer<T> radii(blocks * block_size);
        for_each_block([&](Index b) {
            const T* w = theta.data() + b * block_entries + shape.outputs * block_size;
            for (Index lane = 0; lane < block_size; ++lane) {
                double square = 0;
                for (Index k = 0; k < shape.dim; ++k)
                    square += double(w[k * block_size + lane]) * w[k * block_size + lane];
                radii[b * block_size + lane] = T(std::sqrt(square));
            }
        });
        return radii;
    }

    // Calls body(block) for each block, in parallel. The body should cost about one pass over it.
    template <class Body> void for_each_block(Body body) const {
        parallel_for(blocks, double(block_entries), [&](Range own) {
            for (Index b = own.begin; b < own.end; ++b) body(b);
        });
    }

    // These three also serve a network that is not divided among ranks; see `Ranks`.
    double sum_over_ranks(double value) const { return ranks ? ranks->sum(value) : value; }
    Index first_particle() const { return ranks ? ranks->first_particle : 0; }
    Index total_width() const { return ranks ? ranks->total_width : shape.width; }

    const Shape shape;
    const double alpha;
    const Index block_size; // the number of particles in a block
    const Index blocks;
    const Index block_entries;          // the number of parameters in a block
    const Buffer<T> theta;              // packed
    const Buffer<T> scaled_masses;      // alpha * mass, [block][lane]; 0 in the spare lanes
    const std::shared_ptr<Ranks> ranks; // null on one rank

  private:
    Buffer<T> packed(const T* array) const {
        Buffer<T> result(blocks * block_entries);
        pack(array, result.data());
        return result;
    }

    Buffer<T> scale(const double* masses) const {
        Buffer<T> scaled(blocks * block_size);
        parallel_for(scaled.size(), 1, [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i)
                scaled[i] = i >= shape.width
                                ? 0
                                : T(alpha * (masses ? masses[i] : 1 / double(shape.width)));
        });
        return scaled;
    }
};

} // namespace rhoflow
