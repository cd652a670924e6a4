// `ActivationTable`, which owns what the kernels need of an activation, and the check of its reach.
#pragma once

#include <bit>
#include <limits>
#include <utility>

#include "parallel/buffer.hpp"

namespace rhoflow {

// Thrown when a pre-activation of this size lay outside a fitted activation's pieces. No committed
// state has changed, so the caller can widen the fit and try again.
struct OutOfReach {
    double size;
};

// Throws `OutOfReach` if a kernel has written to this number, and resets it to 0.
template <class T> void check_reach(T& out_of_reach) {
    if (out_of_reach != 0) throw OutOfReach{double(std::exchange(out_of_reach, T(0)))};
}

template <class T> class ActivationTable {
  public:
    // The rows of a table of pieces besides its `degree`: left, centre, scale and the constant
    // term.
    static constexpr Index rows_beyond_degree = 4;

    // A built-in function. Only a radial unit uses the scale.
    ActivationTable(Function function, double scale)
        : function_(function), precision_(T(1 / (scale * scale))) {}

    // A piecewise polynomial of `count` pieces on |z| <= reach. `rows` is the table that `Pieces`
    // describes, without padding, so it is (degree + rows_beyond_degree, count).
    ActivationTable(const double* rows, Index count, int degree, double reach)
        : function_(Function::piecewise), count_(count), degree_(degree), reach_(T(reach)),
          stride_(std::max(least_piece_stride, Index(std::bit_ceil(std::size_t(count))))),
          table_((degree + rows_beyond_degree) * stride_, std::numeric_limits<T>::infinity()) {
        for (Index row = 0; row < degree + rows_beyond_degree; ++row)
            std::copy_n(rows + row * count, count, table_.data() + row * stride_);
    }

    bool is_radial() const { return function_ == Function::radial; }
    bool is_piecewise() const { return function_ == Function::piecewise; }

    // Whether the stages of simd/signs.hpp apply.
    bool has_two_slopes() const {
        return function_ == Function::relu || function_ == Function::leaky_relu;
    }

    // Whether the slope is worked out from the value, and so loses its digits where the activation
    // saturates. The stages of simd/flow_stages.hpp avoid that.
    bool has_slope_from_value() const {
        return function_ == Function::tanh || function_ == Function::sigmoid;
    }

    // Returns the kernels' view. `out_of_reach` should start at 0 and be passed to `check_reach`
    // after the kernels have run.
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
