// A network's particles, packed into blocks as the kernels want them.
#pragma once

#include <cmath>

#include "parallel/buffer.hpp"
#include "parallel/ranks.hpp"
#include "particles/packing.hpp"

namespace rhoflow {

struct Shape {
    Index width, outputs, dim;
    bool bias;

    Index inputs() const { return dim + bias; }
    Index rows() const { return outputs + inputs(); }
    int part_of(Index row) const { return row < outputs ? 0 : row < outputs + dim ? 1 : 2; }
};

template <class T> class Cloud {
  public:
    // theta is (width, rows); masses may be null, for 1 / width each. With `ranks`, these are some
    // of a network's particles, and all ranks make the same calls in the same order.
    Cloud(Shape shape, double alpha, const T* theta, const double* masses,
          std::shared_ptr<Ranks> ranks = {})
        : shape(shape), alpha(alpha), block(kernels<T>().block),
          blocks(ceil_divide(shape.width, block)), block_entries(shape.rows() * block),
          theta(blocks * block_entries), weight(blocks * block), ranks(std::move(ranks)) {
        pack(theta, this->theta.data());
        parallel_for(weight.size(), 1, [&](Range own) {
            for (Index i = own.begin; i < own.end; ++i)
                weight[i] = i >= shape.width
                                ? 0
                                : T(alpha * (masses ? masses[i] : 1 / double(shape.width)));
        });
    }

    // From an array (width, rows).
    void pack(const T* array, T* packed) const {
        pack_rows(array, shape.width, shape.rows(), packed);
    }

    // For the kernels: this cloud's shape and masses, with its particles at `positions`.
    Model<T> model(T* positions, Activation<T> activation = {}) const {
        return {shape.width, shape.outputs, shape.dim,  shape.inputs(), shape.rows(),
                positions,   weight.data(), activation, nullptr};
    }

    // Writes block b, given as [row][lane], into an array (width, rows).
    void unpack_block(Index b, const T* packed, T* out) const {
        rhoflow::unpack_block(packed, std::min(block, shape.width - b * block), shape.rows(), block,
                              out + b * block_entries);
    }

    // |w| for each particle, [block][lane].
    Buffer<T> radii() const {
        Buffer<T> radii(blocks * block);
        for_each_block([&](Index b) {
            const T* w = theta.data() + b * block_entries + shape.outputs * block;
            for (Index lane = 0; lane < block; ++lane) {
                double square = 0;
                for (Index k = 0; k < shape.dim; ++k)
                    square += double(w[k * block + lane]) * w[k * block + lane];
                radii[b * block + lane] = T(std::sqrt(square));
            }
        });
        return radii;
    }

    template <class Body> void for_each_block(Body body) const {
        parallel_for(blocks, double(block_entries), [&](Range own) {
            for (Index b = own.begin; b < own.end; ++b) body(b);
        });
    }

    double over_ranks(double value) const { return ranks ? ranks->sum(value) : value; }
    Index first() const { return ranks ? ranks->first : 0; }
    Index whole_width() const { return ranks ? ranks->width : shape.width; }

    const Shape shape;
    const double alpha;
    const Index block, blocks, block_entries;
    const Buffer<T> theta, weight;
    const std::shared_ptr<Ranks> ranks;
};

} // namespace rhoflow
