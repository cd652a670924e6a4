// Chooses each step's order and size.
//
// A smooth field takes second-order steps, each with a local error under `local`.
//
// Where the field jumps, as ReLU's does on a finite data set, particles slide along the jumps and
// chatter. That keeps the local error at O(h), though chatter does not add up, and a second-order
// step shrinks to no purpose. A first-order method's global error is of the size of one step's
// travel, chatter included. So such a field takes whichever is cheaper: second-order steps under
// `local`, or first-order steps that travel no further than `travel`.
#pragma once

#include <algorithm>
#include <cmath>

#include "simd/kernels.hpp"

namespace rhoflow {

// Both are in the field's error norm. `travel` is 0 for a smooth field.
struct Tolerances {
    double local, travel;
};

struct StepControl {
    Tolerances tolerances;
    int order = 2;
    double step = 0;
    double speed = 0;      // a running mean of travel over step
    Index in_order = 0;    // accepted steps since the order changed
    bool cautious = false; // the last attempt was rejected

    // Measuring the travel costs half an evaluation, so short steps do it only now and then.
    bool wants_travel(Index stages) const {
        return tolerances.travel > 0 && (in_order % 4 == 0 || stages > 3);
    }

    void note_travel(double travel, double taken) {
        if (!std::isfinite(travel)) return;
        speed = speed == 0 ? travel / taken : speed + (travel / taken - speed) / 3;
    }

    // `error` is the local error at second order, and the travel, or 0, at first order.
    bool accepts(double error, double taken) {
        const bool jumps = tolerances.travel > 0;
        const double excess = error / (order == 2 ? tolerances.local : tolerances.travel);
        // Errors from jumps are erratic, and rejecting each large one would bias the step down.
        const bool accepted = excess <= (jumps ? 4 : 1);
        const double most_growth = cautious ? 1 : order == 1 ? 1.1 : jumps ? 1.5 : 4;
        const double first_order_step = tolerances.travel / speed;

        const double factor = order == 2 ? 0.8 / std::cbrt(excess)
                              : accepted ? first_order_step / taken
                                         : 1 / excess;
        step = taken * (std::isnan(excess) ? 0.1 : std::clamp(factor, 0.1, most_growth));
        cautious = !accepted;
        in_order += accepted;

        // A second-order step costs two and a half evaluations.
        if (jumps && order == 2 && speed > 0 && step < 1.5 * first_order_step) {
            order = 1, in_order = 0;
        } else if (order == 1 && in_order >= 64) {
            order = 2, in_order = 1, step *= 2.5;
        }
        return accepted;
    }
};

} // namespace rhoflow
