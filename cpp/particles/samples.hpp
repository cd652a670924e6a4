// Data, and the reader that turns it into tiles.
#pragma once

#include "particles/cloud.hpp"
#include "particles/sample_order.hpp"

namespace rhoflow {

// A view of the caller's arrays, which are never copied whole.
struct Data {
    Index samples, dim;
    const float* x32; // (rows, dim), in one of the two precisions
    const double* x64;
    const double* y; // (rows, outputs); for softmax, each row's class; null if there are no labels
    Loss loss;
};

// The data in some order.
struct SampleStream {
    Data data;
    Order order = Order::cyclic;
    std::uint64_t seed = 0;
};

// Each thread has its own.
template <class T> class TileReader {
  public:
    TileReader(const SampleStream& samples, Shape shape, Index capacity)
        : data_(samples.data), order_(samples.order, data_.samples, samples.seed),
          outputs_(shape.outputs), x_stride_(padded_row(shape.inputs())),
          stride_(stride_for(capacity)), rows_(capacity), x_(capacity * x_stride_, T(0)),
          y_(outputs_ * stride_, T(0)) {
        for (Index s = 0; shape.bias && s < capacity; ++s) x_[s * x_stride_ + shape.dim] = 1;
        // Rows may be read where they lie, unless they would collide in the cache.
        if (samples.order == Order::cyclic && !shape.bias && shape.dim * sizeof(T) % 256 != 0)
            in_place_ = std::get<const T*>(std::pair(data_.x32, data_.x64));
    }

    static Index stride_for(Index capacity) { return round_up(capacity, 64 / sizeof(T)); }

    Tile<T> read(std::uint64_t position, Index count) {
        order_.fill(position, count, rows_.data());
        const T* stored = in_place_ && rows_[count - 1] - rows_[0] == count - 1
                              ? in_place_ + rows_[0] * data_.dim
                              : nullptr;
        if (!stored) data_.x32 ? read_inputs(data_.x32, count) : read_inputs(data_.x64, count);
        for (Index output = 0; data_.y && output < outputs_; ++output) {
            T* y = y_.data() + output * stride_;
            if (data_.loss == Loss::softmax) {
                for (Index s = 0; s < count; ++s) y[s] = data_.y[rows_[s]] == double(output);
            } else {
                for (Index s = 0; s < count; ++s) y[s] = T(data_.y[rows_[s] * outputs_ + output]);
            }
        }
        return {count,     stored ? data_.dim : x_stride_,
                stride_,   stored ? stored : x_.data(),
                y_.data(), rows_[0]};
    }

  private:
    // Whole cache lines, and an odd number of them: rows of a power of two would collide.
    static Index padded_row(Index inputs) {
        constexpr Index line = 64 / sizeof(T);
        return (ceil_divide(inputs, line) | 1) * line;
    }

    template <class Stored> void read_inputs(const Stored* x, Index count) {
        const Index dim = data_.dim;
        for (Index s = 0; s < count; ++s) {
            const Stored* __restrict from = x + rows_[s] * dim;
            T* __restrict to = x_.data() + s * x_stride_;
            if (dim >= 48) {
                std::copy_n(from, dim, to);
                continue;
            }
            // Spelled out, since a call to memcpy costs more than a short row does.
            Index k = 0;
            for (; k + 4 <= dim; k += 4)
                for (int i = 0; i < 4; ++i) to[k + i] = T(from[k + i]);
            for (int i = 0; i < 3; ++i)
                if (k + i < dim) to[k + i] = T(from[k + i]);
        }
    }

    Data data_;
    SampleOrder order_;
    Index outputs_, x_stride_, stride_;
    Buffer<Index> rows_;
    Buffer<T> x_, y_;
    const T* in_place_ = nullptr;
};

} // namespace rhoflow
