// How a loss is described to the kernels. Data only; see kernels.hpp.
//
// The formulas are in losses.hpp, and particles/loss.hpp answers the rest of the core's questions
// about a loss. No other file asks which loss it has.
#pragma once

#include "simd/basic_data.hpp"

namespace rhoflow {

// A function's value and its first two derivatives, at one point.
struct ScalarJet {
    double value, slope, curvature;
};

// The function g of one variable from which a loss is made. particles/loss_profiles.hpp has the
// implementations. A loss is taken once for each sample, and not for each particle too, so g can
// work in double precision and without SIMD at little cost.
class LossProfile {
  public:
    // Writes g, g' and g'' at each of `count` points. Several threads may call it at once.
    virtual void evaluate(const double* z, Index count, ScalarJet* jets) const = 0;
    virtual ~LossProfile() = default;
};

enum class LossFormula { square, logistic, softmax, correlation, of_error, of_margin };

struct Loss {
    LossFormula formula;
    const LossProfile* profile = nullptr; // read only for `of_error` and `of_margin`
};

} // namespace rhoflow
