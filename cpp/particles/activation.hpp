// Owns what the kernels need of an activation.
#pragma once

#include <bit>
#include <limits>
#include <utility>

#include "parallel/buffer.hpp"

namespace rhoflow {

// A pre-activation of this size lay outside a fitted activation's pieces. Nothing has changed: the
// caller can widen the fit and try again.
struct OutOfReach {
    double size;
};

template <class T> void check_reach(T& out_of_reach) {
    if (out_of_reach != 0) throw OutOfReach{double(std::exchange(out_of_reach, T(0)))};
}

template <class T> class ActivationTable {
  public:
    ActivationTable(Function function, double scale)
        : function_(function), precision_(T(1 / (scale * scale))) {}

    bool is_radial() const { return function_ == Function::radial; }
    bool has_two_slopes() const {
        return function_ == Function::relu || function_ == Function::leaky_relu;
    }
    bool has_slope_from_value() const {
        return function_ == Function::tanh || function_ == Function::sigmoid;
    }
    bool is_piecewise() const { return function_ == Function::piecewise; }

    // rows[degree + 4][count], as described at `Pieces`.
    ActivationTable(const double* rows, Index count, int degree, double reach)
        : function_(Function::piecewise), count_(count), degree_(degree), reach_(T(reach)),
          stride_(std::max(least_piece_stride, Index(std::bit_ceil(std::size_t(count))))),
          table_((degree + 4) * stride_, std::numeric_limits<T>::infinity()) {
        for (Index row = 0; row < degree + 4; ++row)
            std::copy_n(rows + row * count, count, table_.data() + row * stride_);
    }

    Activation<T> view(T* out_of_reach) const {
        return {
            function_, {table_.data(), count_, stride_, degree_, reach_, out_of_reach}, precision_};
    }

  private:
    Function function_;
    T precision_ = 0;
    Index count_ = 0;
    int degree_ = 0;
    T reach_ = 0;
    Index stride_ = 0;
    Buffer<T> table_;
};

} // namespace rhoflow
