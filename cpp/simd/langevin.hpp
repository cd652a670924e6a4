// One step of dX = -grad V dt + sqrt(2 tau) dW, by each scheme, with its walls.
#pragma once

#include "simd/maths.hpp"
#include "simd/random.hpp"
#include "simd/taming.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
RHOFLOW_INLINE void draw(const WalkSettings<T>& walk, const Walkers<T>& w, Index block,
                         Stream stream, std::uint64_t number, Word quartet, T* normals) {
    normal_quartets(walk.seed, stream, number, quartet, Word(w.first + block * block_size<T>),
                    Word(w.last), normals);
}

// A block of -log(uniform), which half the squared length of two normals is.
template <class T>
void draw_exponentials(const WalkSettings<T>& walk, const Walkers<T>& w, Index block,
                       const WalkStep& tick, T* out) {
    constexpr Index B = block_size<T>;
    alignas(64) T normals[4 * B];
    draw(walk, w, block, Stream::choices, tick.number, 0, normals);
    for (Index at = 0; at < B; at += lanes<T>)
        store(out + at, T(0.5) * (load(normals + at) * load(normals + at) +
                                  load(normals + B + at) * load(normals + B + at)));
}

// A particle leaves when its trial position is outside, or else with the chance that a Brownian
// bridge touches a wall at the distances p and q, exp(-p q / (tau h)). Without that, exit times
// would be too long by O(sqrt h). It then stays on the wall that it most likely left by.
template <class T>
void absorb(const WalkSettings<T>& walk, const Walkers<T>& w, const WalkStep& tick) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const Index dim = walk.dim;
    const auto for_each_wall = [&](Index first, auto body) RHOFLOW_INLINE_LAMBDA {
        for (Index axis = 0, at = first; axis < dim; ++axis, at += B)
            for (const T wall : {walk.walls[axis].exit_low, walk.walls[axis].exit_high}) {
                if (__builtin_isinf(wall)) continue;
                const T inverse =
                    T(1 / (tick.temperatures[axis] * tick.size + std::numeric_limits<T>::min()));
                body(at, wall, (load(w.x + at) - wall) * (load(w.trial + at) - wall) * inverse);
            }
    };
    alignas(64) T exponentials[B];
    Index drawn = -1;
    for_each_walker<T>(w.blocks, dim, [&](Index own, Index first) {
        auto alive = load(w.alive + own) != zero<T>();
        V least(T(20)); // a chance under exp(-20) is none
        for_each_wall(first, [&](Index, T, V exponent) {
            least = select(exponent < least, exponent, least);
        });
        if (any(alive & (least < T(20)))) {
            if (drawn != own / B) draw_exponentials(walk, w, drawn = own / B, tick, exponentials);
            V stays(T(1)), when(T(0.5));
            for_each_wall(first, [&](Index, T, V exponent) {
                stays *= T(1) - decay(max(exponent, zero<T>()));
            });
            const auto leaves =
                alive & (least < T(20)) & (decay(load(exponentials + own % B)) >= stays);
            if (any(leaves)) {
                auto open = leaves;
                for_each_wall(first, [&](Index at, T wall, V exponent) {
                    const auto here = open & (exponent == least);
                    const V x = load(w.x + at), trial = load(w.trial + at);
                    when = select(here, abs(x - wall) / (abs(x - wall) + abs(trial - wall)), when);
                    store(w.trial + at, select(here, V(wall), trial));
                    open = open & !here;
                });
                for (Index lane = 0; lane < lanes<T>; ++lane)
                    if (leaves.get(lane))
                        w.exit_times[own + lane] = tick.time + tick.size * when.get(lane),
                                           w.alive[own + lane] = 0;
            }
        }
        for (Index axis = 0, at = first; axis < dim; ++axis, at += B) {
            const V trial = confined(walk.walls[axis], load(w.trial + at));
            store(w.x + at, select(alive, trial, load(w.x + at)));
        }
    });
}

// Takes the step, or for MALA proposes it. A particle's normals are one sequence over steps and
// axes, so its noise depends on the seed, its number and the dimension alone.
template <class T>
void move(const WalkSettings<T>& walk, const Walkers<T>& walkers, const WalkStep& tick) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const Walkers<T> w = walkers;
    const Index dim = walk.dim;
    const V size(T(tick.size));
    if (walk.scheme == Scheme::tamed) tame(walk, w, T(tick.size));

    for (Index axis = 0; axis < dim; ++axis) {
        const std::uint64_t place = tick.number * dim + axis;
        if (walk.scheme == Scheme::leimkuhler_matthews && tick.number == 0)
            for (Index b = 0; b < w.blocks; ++b) {
                alignas(64) T normals[4 * B];
                draw(walk, w, b, Stream::walk, axis, 1, normals);
                for (Index lane = 0; lane < B; ++lane)
                    w.lag[(b * dim + axis) * B + lane] = normals[lane];
            }
        for (Index b = 0; (place % 4 == 0 || (tick.fresh && axis == 0)) && b < w.blocks; ++b)
            draw(walk, w, b, Stream::walk, place / 4, 0, w.noise + 4 * b * B);

        const V amplitude(T(__builtin_sqrt(2 * tick.temperatures[axis] * tick.size)));
        const Walls<T> walls = walk.walls[axis];
        const bool open = __builtin_isinf(walls.low) && __builtin_isinf(walls.high);
        const auto each = [&](auto body) RHOFLOW_INLINE_LAMBDA {
            for_each_walker<T>(w.blocks, dim, [&](Index own, Index first) RHOFLOW_INLINE_LAMBDA {
                const Index at = first + axis * B;
                const V noise = load(w.noise + (4 * (own / B) + place % 4) * B + own % B);
                body(own, at, fnma(size, load(w.gradient + at), load(w.x + at)), noise);
            });
        };
        if (walk.scheme == Scheme::mala) {
            // The odds begin as half the squared noise, and as -inf beyond a reflecting wall.
            each([&](Index own, Index at, V drifted, V noise) {
                V trial = fma(amplitude, noise, drifted),
                  odds = axis ? load(w.odds + own) : zero<T>();
                store(w.lag + at, trial - load(w.x + at));
                if (!walls.periodic)
                    odds = select((trial < walls.low) | (trial > walls.high),
                                  V(-std::numeric_limits<T>::infinity()), odds);
                fold(walls, trial);
                store(w.trial + at, trial), store(w.odds + own, fma(T(0.5) * noise, noise, odds));
            });
        } else if (walk.scheme == Scheme::leimkuhler_matthews) {
            // The noise that carries over is mirrored with its particle, as a velocity would be.
            each([&](Index, Index at, V drifted, V noise) RHOFLOW_INLINE_LAMBDA {
                V next = fma(T(0.5) * amplitude, noise + load(w.lag + at), drifted);
                store(w.lag + at, open ? noise : select(fold(walls, next), -noise, noise));
                store(w.x + at, next);
            });
        } else {
            T* const out = walk.absorbs ? w.trial : w.x;
            each([&, folds = !open && !walk.absorbs](Index, Index at, V drifted, V noise)
                     RHOFLOW_INLINE_LAMBDA {
                         V next = fma(amplitude, noise, drifted);
                         if (folds) fold(walls, next);
                         store(out + at, next);
                     });
        }
    }
    if (walk.absorbs) absorb(walk, w, tick);
}

// Metropolis and Hastings's test of the proposals, whose displacements are in `lag`. Returns how
// many passed.
template <class T>
Index accept(const WalkSettings<T>& walk, const Walkers<T>& w, const WalkStep& tick) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const T beta = T(1 / tick.temperatures[0]), size = T(tick.size);
    alignas(64) T exponentials[B];
    V passed = zero<T>();
    for_each_walker<T>(w.blocks, walk.dim, [&](Index own, Index first) {
        if (own % B == 0) draw_exponentials(walk, w, own / B, tick, exponentials);
        V back = zero<T>();
        for (Index at = first; at < first + walk.dim * B; at += B) {
            const V noise = fms(V(size), load(w.trial_gradient + at), load(w.lag + at));
            back = fma(noise, noise, back);
        }
        const V odds = load(w.odds + own) - beta * (load(w.trial_value + own) -
                                                    load(w.value + own) + back * (T(0.25) / size));
        const auto taken = odds > -load(exponentials + own % B);
        const auto take = [&](T* to, const T* from) {
            store(to, select(taken, load(from), load(to)));
        };
        for (Index at = first; at < first + walk.dim * B; at += B)
            take(w.x + at, w.trial + at), take(w.gradient + at, w.trial_gradient + at);
        take(w.value + own, w.trial_value + own);
        passed += select(taken, load(w.alive + own), zero<T>());
    });
    return Index(reduce_add(passed));
}

} // namespace rhoflow::RHOFLOW_ISA
