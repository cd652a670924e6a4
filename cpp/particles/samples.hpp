// A view of a data set, and the reader that turns its samples into tiles for the kernels.
#pragma once

#include "particles/cloud.hpp"
#include "particles/loss.hpp"
#include "particles/nonzeros.hpp"
#include "particles/sample_order.hpp"

namespace rhoflow {

// A view of the caller's arrays, which are never copied whole.
struct Data {
    Index samples, dim;
    // The inputs, (samples, dim), in one of the two precisions. The other pointer is null.
    const float* x32;
    const double* x64;
    // The targets, (samples, outputs), or for softmax each sample's class. Null if there are none.
    const double* y;
    Loss loss;
    // A factor on each sample's loss, with a mean of 1 over the data set. Null if they are all 1.
    const double* weights = nullptr;
    const Nonzeros* nonzeros = nullptr; // of the inputs; null unless those are sparse
};

// The endless stream of a data set's samples in some order.
struct SampleStream {
    Data data;
    Order order = Order::cyclic;
    std::uint64_t seed = 0;
};

// How a tile holds its inputs: as `Tile::x`, or as lists made from `Data::nonzeros`.
enum class Inputs { dense, by_indices };

// Reads tiles of up to `capacity` samples for a network of some shape. It converts them to the
// precision T, appends the 1 for a bias, and makes softmax labels one-hot. Each thread needs its
// own.
template <class T> class TileReader {
  public:
    TileReader(const SampleStream& samples, Shape shape, Index capacity,
               Inputs inputs = Inputs::dense)
        : data_(samples.data), order_(samples.order, data_.samples, samples.seed),
          outputs_(shape.outputs), bias_(shape.bias), inputs_(inputs),
          x_stride_(padded_length(shape.inputs())), stride_(stride_for(capacity)),
          chosen_(capacity), x_(inputs == Inputs::dense ? capacity * x_stride_ : 0, T(0)),
          y_(outputs_ * stride_, T(0)), weights_(data_.weights ? stride_ : 0, T(0)) {
        if (inputs == Inputs::by_indices) return;
        if (shape.bias)
            for (Index s = 0; s < capacity; ++s) x_[s * x_stride_ + shape.dim] = 1;
        // Inputs that already have this precision are read where they lie, unless they would
        // collide in the cache.
        if (samples.order == Order::cyclic && !shape.bias &&
            shape.dim * sizeof(T) % machine::colliding_stride != 0)
            in_place_ = std::get<const T*>(std::pair(data_.x32, data_.x64));
    }

    // Returns `Tile::stride` for a reader of this capacity.
    static Index stride_for(Index capacity) { return round_up(capacity, per_line); }

    // Returns the `count` samples from this position of the stream on. The tile is valid until the
    // next call.
    Tile<T> read(std::uint64_t position, Index count) {
        order_.fill(position, count, chosen_.data());
        if (data_.y) read_targets(count);
        const T* weights = data_.weights ? read_weights(count) : nullptr;
        const Index first = chosen_[0];
        if (inputs_ == Inputs::by_indices)
            return with_nonzeros({count, 0, stride_, nullptr, y_.data(), first, weights});
        if (in_place_ && chosen_[count - 1] - first == count - 1)
            return {count,     data_.dim, stride_, in_place_ + first * data_.dim,
                    y_.data(), first,     weights};
        if (data_.x32) {
            read_inputs(data_.x32, count);
        } else {
            read_inputs(data_.x64, count);
        }
        return {count, x_stride_, stride_, x_.data(), y_.data(), first, weights};
    }

  private:
    static constexpr Index per_line = machine::cache_line / sizeof(T);

    // A sample's inputs take an odd number of whole cache lines, since lengths that are a power of
    // two would collide in the cache.
    static Index padded_length(Index inputs) {
        return (ceil_divide(inputs, per_line) | 1) * per_line;
    }

    Tile<T> with_nonzeros(Tile<T> tile) {
        const std::span<const Index> chosen(chosen_.data(), tile.count);
        if (data_.x32) {
            nonzeros_.read(*data_.nonzeros, data_.x32, data_.dim, bias_, chosen, tile);
        } else {
            nonzeros_.read(*data_.nonzeros, data_.x64, data_.dim, bias_, chosen, tile);
        }
        return tile;
    }

    void read_targets(Index count) {
        if (traits_of(data_.loss).takes_classes) return read_classes(count);
        for (Index output = 0; output < outputs_; ++output) {
            T* y = y_.data() + output * stride_;
            for (Index s = 0; s < count; ++s) y[s] = T(data_.y[chosen_[s] * outputs_ + output]);
        }
    }

    void read_classes(Index count) {
        std::fill_n(y_.data(), y_.size(), T(0));
        for (Index s = 0; s < count; ++s) {
            const double label = data_.y[chosen_[s]];
            if (label >= 0 && label < double(outputs_)) y_[Index(label) * stride_ + s] = 1;
        }
    }

    const T* read_weights(Index count) {
        for (Index s = 0; s < count; ++s) weights_[s] = T(data_.weights[chosen_[s]]);
        return weights_.data();
    }

    template <class Stored> void read_inputs(const Stored* x, Index count) {
        // A call to memcpy costs more than copying fewer inputs than this, so their copy is spelled
        // out, in a way that the compiler does not turn into such a call.
        constexpr Index least_for_memcpy = 48;
        const Index dim = data_.dim;
        for (Index s = 0; s < count; ++s) {
            const Stored* __restrict from = x + chosen_[s] * dim;
            T* __restrict to = x_.data() + s * x_stride_;
            if (dim >= least_for_memcpy) {
                std::copy_n(from, dim, to);
                continue;
            }
            Index k = 0;
            for (; k + 4 <= dim; k += 4)
                for (int i = 0; i < 4; ++i) to[k + i] = T(from[k + i]);
            for (int i = 0; i < 3; ++i)
                if (k + i < dim) to[k + i] = T(from[k + i]);
        }
    }

    Data data_;
    SampleOrder order_;
    Index outputs_;
    bool bias_;
    Inputs inputs_;
    Index x_stride_, stride_;
    Buffer<Index> chosen_; // the numbers of the tile's samples
    Buffer<T> x_, y_, weights_;
    TileNonzeros<T> nonzeros_;
    const T* in_place_ = nullptr; // the data's own inputs, if the kernels can read them directly
};

} // namespace rhoflow
