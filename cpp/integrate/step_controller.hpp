// The step-size controller, which accepts or rejects a step and proposes the length of the next.
//
// It judges a step by its excess: the step's error estimate divided by its tolerance.
#pragma once

#include <algorithm>
#include <cmath>

namespace rhoflow {

struct StepController {
    struct Rules {
        double most_excess; // a step is accepted if its excess is at most this
        double most_growth; // the largest ratio of one step's length to the last one's
        bool follows_trend; // whether to shorten steps in advance when their errors are rising
    };
    static constexpr Rules for_smooth_fields{1, 6, true};
    // Errors from jumps are erratic, and rejecting each large one would bias the steps down.
    static constexpr Rules over_jumps{4, 1.5, false};

    // The proposal is this share of the length that would just meet the tolerance.
    static constexpr double safety = 0.85;
    // The smallest ratio of one step's length to the last one's. It also applies after a step that
    // could not be taken at all.
    static constexpr double most_shrinking = 0.2;
    // An excess below this says little about the trend, and so is remembered as this.
    static constexpr double least_trend_excess = 1e-2;

    // Returns whether a step of this length is accepted, and updates `proposal`. The excess is
    // taken to be proportional to length^power. It is NaN for a step that could not be taken.
    bool accepts(const Rules& rules, double length, double excess, int power) {
        const bool accepted = excess <= rules.most_excess;
        double factor = std::isnan(excess) ? 0 : safety * std::pow(excess, -1.0 / power);
        if (accepted && rules.follows_trend && last_length > 0) {
            // Gustafsson's predictive rule: the error constant goes on changing as it just did.
            const double trend = length / last_length * std::pow(last_excess / excess, 1.0 / power);
            factor *= std::min(trend, 1.0);
        }
        proposal = length * std::clamp(factor, most_shrinking, rejected ? 1 : rules.most_growth);
        rejected = !accepted;
        if (accepted) last_length = length, last_excess = std::max(excess, least_trend_excess);
        return accepted;
    }

    double proposal = 0;                     // the length to try next, or 0 before the first step
    double last_length = 0, last_excess = 0; // of the last accepted step
    bool rejected = false;                   // whether the last attempt was rejected
};

} // namespace rhoflow
