// What the core needs to know about a loss, besides the formulas of simd/losses.hpp.
#pragma once

#include "simd/loss_data.hpp"

namespace rhoflow {

struct LossTraits {
    // Whether a target is the number of a class. The curvature then couples the outputs, and is
    // otherwise diagonal.
    bool takes_classes = false;
    bool is_linear = false;    // whether the residual is independent of the predictions
    bool is_quadratic = false; // whether the curvature is the identity
    bool has_profile = false;
};

inline LossTraits traits_of(Loss loss) {
    switch (loss.formula) {
    case LossFormula::square: return {.is_quadratic = true};
    case LossFormula::logistic: return {};
    case LossFormula::softmax: return {.takes_classes = true};
    case LossFormula::correlation: return {.is_linear = true};
    case LossFormula::of_error:
    case LossFormula::of_margin: return {.has_profile = true};
    }
    __builtin_trap();
}

} // namespace rhoflow
