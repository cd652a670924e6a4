// The residuals of a tile of samples, and the loss's curvature there, from known predictions.
#pragma once

#include "particles/samples.hpp"

namespace rhoflow {

class LossDerivatives {
  public:
    LossDerivatives(const Cloud<double>& cloud, const Data& data, Index capacity)
        : data_(data), outputs_(cloud.shape.outputs), alpha_(cloud.alpha),
          stride_(TileReader<double>::stride_for(capacity)), f_(2 * outputs_ * stride_, 0),
          u_(2 * outputs_ * stride_, 0) {}

    // `predictions` is (samples, outputs), for all the data.
    void find_residuals(const Tile<double>& tile, const double* predictions) {
        for (Index c = 0; c < outputs_; ++c)
            for (Index s = 0; s < tile.count; ++s)
                f_[c * stride_ + s] = predictions[(tile.first_sample + s) * outputs_ + c];
        kernels<double>().residual(data_.loss, tile, outputs_, f_.data(),
                                   1 / (alpha_ * double(data_.samples)), u_.data(), nullptr, false);
    }
    // u / (alpha n), which is what a sample adds to a velocity for each unit of grad sigma*.
    double residual(Index sample, Index output) const { return u_[output * stride_ + sample]; }

    // One column of (d2loss/df2) / n, at the predictions that `find_residuals` was given.
    void find_curvatures(const Tile<double>& tile, Index column) {
        for (Index c = 0; c < outputs_; ++c)
            std::fill_n(&f_[(outputs_ + c) * stride_], stride_, c == column ? 1.0 : 0.0);
        in_precision<double>(instruction_set().tangent)
            .residual_change(data_.loss, tile, outputs_, f_.data(), -1 / double(data_.samples),
                             u_.data());
    }
    double curvature(Index sample, Index output) const {
        return u_[(outputs_ + output) * stride_ + sample];
    }

  private:
    const Data data_;
    const Index outputs_;
    const double alpha_;
    const Index stride_;
    Buffer<double> f_, u_; // values, and then changes in them
};

} // namespace rhoflow
