// The first and second derivatives of the loss with respect to the predictions, on a tile of
// samples whose predictions are known.
#pragma once

#include "particles/samples.hpp"

namespace rhoflow {

class LossDerivatives {
  public:
    // A tile may hold up to `capacity` samples.
    LossDerivatives(const Cloud<double>& cloud, const Data& data, Index capacity)
        : data_(data), outputs_(cloud.shape.outputs), alpha_(cloud.alpha),
          stride_(TileReader<double>::stride_for(capacity)), f_(2 * outputs_ * stride_, 0),
          u_(2 * outputs_ * stride_, 0) {}

    // Computes the tile's residuals. `predictions` is (samples, outputs), for the whole data set.
    void find_residuals(const Tile<double>& tile, const double* predictions) {
        for (Index c = 0; c < outputs_; ++c)
            for (Index s = 0; s < tile.count; ++s)
                f_[c * stride_ + s] = predictions[(tile.first_sample + s) * outputs_ + c];
        kernels<double>().residual(data_.loss, tile, outputs_, f_.data(),
                                   1 / (alpha_ * double(data_.samples)), u_.data(), nullptr, false);
    }
    // Returns u / (alpha n) for a sample of the tile. A particle's velocity is the sum over samples
    // and outputs of this times grad sigma*.
    double residual(Index sample, Index output) const { return u_[output * stride_ + sample]; }

    // Computes one column of each sample's matrix (d2loss/df2) / n, at the predictions that
    // `find_residuals` was given. `curvature` then returns its entries.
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
    // Predictions and residuals, [output][sample]. The second half of each holds a change in them.
    Buffer<double> f_, u_;
};

} // namespace rhoflow
