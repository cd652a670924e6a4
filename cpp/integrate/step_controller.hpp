// Accepts or rejects a step by its error, and proposes the length of the next.
#pragma once

#include <algorithm>
#include <cmath>

namespace rhoflow {

struct StepController {
    struct Rules {
        double most_excess; // a step is accepted up to this multiple of its tolerance
        double most_growth;
        bool follows_trend; // of errors that rise from step to step
    };
    static constexpr Rules for_smooth_fields{1, 6, true};
    // Errors from jumps are erratic, and rejecting each large one would bias the steps down.
    static constexpr Rules over_jumps{4, 1.5, false};

    static constexpr double safety = 0.85; // on the length that would just meet the tolerance
    static constexpr double most_shrinking = 0.2; // also for a step that could not be taken at all
    static constexpr double least_telling_excess = 1e-2; // a smaller error says little of a trend

    // `excess` is the error over its tolerance, and goes as the length to this power.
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
        if (accepted) last_length = length, last_excess = std::max(excess, least_telling_excess);
        return accepted;
    }

    double proposal = 0;
    double last_length = 0, last_excess = 0; // of the last accepted step
    bool rejected = false;                   // the last attempt was
};

} // namespace rhoflow
