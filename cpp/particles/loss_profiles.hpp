// The functions of one variable from which losses of the error or of the margin are made.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "simd/loss_data.hpp"

namespace rhoflow {

// g(z) = exp(-z).
class ExponentialProfile final : public LossProfile {
  public:
    void evaluate(const double* z, Index count, ScalarJet* jets) const override {
        for (Index i = 0; i < count; ++i) {
            const double value = std::exp(-z[i]);
            jets[i] = {value, -value, value};
        }
    }
};

// A piecewise polynomial. Exactly on an edge it gives the mean of the two sides, so that the slope
// of |z| at 0 is 0.
class PiecewiseProfile final : public LossProfile {
  public:
    // `rows` is the table that `Pieces` describes, without padding, so it is (row_count, pieces).
    // The first piece has no left end, and the last no right end.
    PiecewiseProfile(const double* rows, Index row_count, Index pieces)
        : lefts_(rows, rows + pieces), stride_(row_count - 1), numbers_(pieces * stride_) {
        for (Index piece = 0; piece < pieces; ++piece)
            for (Index k = 0; k < stride_; ++k)
                numbers_[piece * stride_ + k] = rows[(k + 1) * pieces + piece];
    }

    void evaluate(const double* z, Index count, ScalarJet* jets) const override {
        Index i = 0;
        for (; i + group <= count; i += group) evaluate_group<group>(z + i, jets + i);
        for (; i < count; ++i) evaluate_group<1>(z + i, jets + i);
    }

  private:
    // This many points go through each stage together, to hide each other's latency.
    static constexpr int group = 4;

    template <int Count> void evaluate_group(const double* z, ScalarJet* jets) const {
        // Find the last piece that begins at or before each z, by a search without branches.
        Index pieces[Count] = {};
        for (auto length = Index(lefts_.size()); length > 1; length -= length / 2)
            for (int i = 0; i < Count; ++i) {
                const Index next = pieces[i] + length / 2;
                pieces[i] = lefts_[next] <= z[i] ? next : pieces[i];
            }
        on_pieces<Count>(pieces, z, jets);
        for (int i = 0; i < Count; ++i) {
            const Index before = pieces[i] - 1;
            if (before < 0 || z[i] != lefts_[pieces[i]]) continue;
            ScalarJet left;
            on_pieces<1>(&before, z + i, &left);
            jets[i] = {(left.value + jets[i].value) / 2, (left.slope + jets[i].slope) / 2,
                       (left.curvature + jets[i].curvature) / 2};
        }
    }

    // Horner's rule in t = (z - centre) * scale, with the first two derivatives beside the value.
    template <int Count>
    void on_pieces(const Index* pieces, const double* z, ScalarJet* jets) const {
        const double* numbers[Count];
        double t[Count], value[Count], slope[Count] = {}, half_curvature[Count] = {};
        for (int i = 0; i < Count; ++i) {
            numbers[i] = &numbers_[pieces[i] * stride_];
            t[i] = (z[i] - numbers[i][0]) * numbers[i][1];
            value[i] = numbers[i][2];
        }
        for (Index k = 3; k < stride_; ++k)
            for (int i = 0; i < Count; ++i) {
                half_curvature[i] = half_curvature[i] * t[i] + slope[i];
                slope[i] = slope[i] * t[i] + value[i];
                value[i] = value[i] * t[i] + numbers[i][k];
            }
        for (int i = 0; i < Count; ++i) {
            const double scale = numbers[i][1];
            jets[i] = {value[i], slope[i] * scale, 2 * (half_curvature[i] * scale) * scale};
        }
    }

    std::vector<double> lefts_;
    Index stride_;
    // For each piece its centre and its scale, and then its coefficients from the highest power.
    std::vector<double> numbers_;
};

// Another profile with its kinks rounded off: the slope at z is the mean of that profile's slope
// over z - width to z + width. The value is left as it was, since a flow does not read it.
class RoundedProfile final : public LossProfile {
  public:
    RoundedProfile(std::shared_ptr<LossProfile> sharp, double width)
        : sharp_(std::move(sharp)), width_(width) {}

    void evaluate(const double* z, Index count, ScalarJet* jets) const override {
        sharp_->evaluate(z, count, jets);
        for (Index i = 0; i < count; ++i) {
            const double ends[] = {z[i] - width_, z[i] + width_}, span = ends[1] - ends[0];
            if (!(span > 0)) continue; // z is so large that the width is lost in it
            ScalarJet at[2];
            sharp_->evaluate(ends, 2, at);
            // Over so short a span the mean lies between the ends' slopes, unless by rounding.
            const auto [least, most] = std::minmax(at[0].slope, at[1].slope);
            jets[i].slope = std::clamp((at[1].value - at[0].value) / span, least, most);
            jets[i].curvature = (at[1].slope - at[0].slope) / span;
        }
    }

  private:
    std::shared_ptr<LossProfile> sharp_;
    double width_;
};

} // namespace rhoflow
