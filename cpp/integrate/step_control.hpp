// Chooses each step's order and size.
//
// A smooth field takes fourth-order steps, with an estimated error under `fourth`, until stiffness
// holds them back so far that stabilised second-order steps, under `second`, are cheaper.
//
// Where the field jumps, as ReLU's does on a finite data set, particles slide along the jumps and
// chatter. That keeps the local error at O(h), though chatter does not add up, and a second-order
// step shrinks to no purpose. A first-order method's global error is of the size of one step's
// travel, chatter included. So such a field takes whichever is cheaper: second-order steps under
// `second`, or first-order steps that travel no further than `travel`.
#pragma once

#include <algorithm>
#include <cmath>

#include "simd/kernels.hpp"

namespace rhoflow {

// All are in the field's error norm. `travel` is 0 for a smooth field, and `fourth` for one whose
// particles slide.
struct Tolerances {
    double travel, second, fourth;
};

struct StepControl {
    Tolerances tolerances;
    int order = tolerances.fourth > 0 ? 4 : 2;
    double step = 0;
    double speed = 0;      // a running mean of travel over step
    Index in_order = 0;    // accepted steps since the order changed
    bool cautious = false; // the last attempt was rejected

    double tolerance() const {
        return order == 4 ? tolerances.fourth : order == 2 ? tolerances.second : tolerances.travel;
    }

    // Measuring the travel costs half an evaluation, so short steps do it only now and then.
    bool wants_travel(Index stages) const {
        return tolerances.travel > 0 && (in_order % 4 == 0 || (order < 4 && stages > 3));
    }

    void note_travel(double travel, double taken) {
        if (!std::isfinite(travel)) return;
        speed = speed == 0 ? travel / taken : speed + (travel / taken - speed) / 3;
    }

    // `error` is the local error, or at first order the travel or 0. `second_error` is what a
    // second-order step as long would have made, or NaN if that is not known.
    bool accepts(double error, double second_error, double taken, double radius) {
        const bool jumps = tolerances.travel > 0, erratic = jumps && order < 4;
        const double excess = error / tolerance();
        // Errors from jumps are erratic, and rejecting each large one would bias the step down.
        const bool accepted = excess <= (erratic ? 4 : 1);
        const double most_growth = cautious ? 1 : order == 1 ? 1.1 : erratic ? 1.5 : 4;
        const double first_order_step = tolerances.travel / speed;
        const double second_factor = 0.8 / std::cbrt(second_error / tolerances.second);

        const double factor = order == 4   ? 0.85 / std::sqrt(std::sqrt(excess))
                              : order == 2 ? second_factor
                              : accepted   ? first_order_step / taken
                                           : 1 / excess;
        step = taken * (std::isnan(excess) ? 0.1 : std::clamp(factor, 0.1, most_growth));
        cautious = !accepted;
        in_order += accepted;

        // A step costs its stages and half an evaluation more, so the second order is as cheap as
        // the fourth at its limit when it reaches 1.5 / radius.
        const double second_reach = second_factor * taken * radius;
        if (jumps && order > 1 && speed > 0 && step < 0.75 * order * first_order_step) {
            order = 1, in_order = 0;
        } else if (order == 1 && in_order >= 64) {
            order = 2, in_order = 1, step *= 2.5;
        } else if (order == 2 && tolerances.fourth > 0 && in_order >= 4 && second_reach < 1.1) {
            order = 4, in_order = 0, step *= 2;
        } else if (order == 4 && accepted && second_reach > 1.7) {
            order = 2, in_order = 0, step = taken * std::min(second_factor, 4.0);
        }
        return accepted;
    }
};

} // namespace rhoflow
