// Absorbing walls: which Langevin particles leave during a step, and when.
#pragma once

#include "simd/maths.hpp"
#include "simd/walkers.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Moves the living particles from x to `trial`, and absorbs those that touch a wall on the way.
//
// A particle leaves if its trial position is outside. Otherwise it leaves with the probability that
// a Brownian bridge touches a wall, exp(-p q / (tau h)), where p and q are its two distances from
// the wall and h is the step's size. Without that, exit times would be too long by O(sqrt h). An
// absorbed particle stays on the wall that it most likely left by.
template <class T>
void absorb(const WalkSettings<T>& walk, const Walkers<T>& w, const WalkStep& step) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    constexpr T negligible = 20; // a probability under exp(-20) counts as none
    const Index dim = walk.dim;
    // Calls body(the axis's offset, the wall's position, p q / (tau h)) for each absorbing wall.
    const auto for_each_wall = [&](Index first, auto body) RHOFLOW_INLINE_LAMBDA {
        for (Index axis = 0, at = first; axis < dim; ++axis, at += B)
            for (const T wall : {walk.walls[axis].exit_low, walk.walls[axis].exit_high}) {
                if (__builtin_isinf(wall)) continue;
                const T inverse =
                    T(1 / (step.temperatures[axis] * step.size + std::numeric_limits<T>::min()));
                body(at, wall, (load(w.x + at) - wall) * (load(w.trial + at) - wall) * inverse);
            }
    };
    alignas(vector_alignment) T exponentials[B];
    Index drawn = -1; // the block whose exponentials those are
    for_each_walker<T>(w.blocks, dim, [&](Index own, Index first) {
        auto alive = load(w.alive + own) != zero<T>();
        V least(negligible);
        for_each_wall(first, [&](Index, T, V exponent) {
            least = select(exponent < least, exponent, least);
        });
        if (any(alive & (least < negligible))) {
            if (drawn != own / B) {
                drawn = own / B;
                draw_exponentials(walk, w, drawn, step, exponentials);
            }
            V stays(T(1));  // the probability of touching no wall
            V when(T(0.5)); // the time of the exit, as a fraction of the step
            for_each_wall(first, [&](Index, T, V exponent) {
                stays *= T(1) - exp_minus(max(exponent, zero<T>()));
            });
            const auto leaves =
                alive & (least < negligible) & (exp_minus(load(exponentials + own % B)) >= stays);
            if (any(leaves)) {
                auto unplaced = leaves;
                for_each_wall(first, [&](Index at, T wall, V exponent) {
                    const auto here = unplaced & (exponent == least);
                    const V x = load(w.x + at), trial = load(w.trial + at);
                    when = select(here, abs(x - wall) / (abs(x - wall) + abs(trial - wall)), when);
                    store(w.trial + at, select(here, V(wall), trial));
                    unplaced = unplaced & !here;
                });
                for (Index lane = 0; lane < lanes<T>; ++lane)
                    if (leaves.get(lane)) {
                        w.exit_times[own + lane] = step.time + step.size * when.get(lane);
                        w.alive[own + lane] = 0;
                    }
            }
        }
        for (Index axis = 0, at = first; axis < dim; ++axis, at += B) {
            const V trial = confined(walk.walls[axis], load(w.trial + at));
            store(w.x + at, select(alive, trial, load(w.x + at)));
        }
    });
}

} // namespace rhoflow::RHOFLOW_ISA
