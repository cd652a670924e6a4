// One step of dX = -grad V dt + sqrt(2 tau) dW, by each scheme.
//
// With the step size h, the gradient g and standard normals N, the schemes are
//
//     euler                 x - h g + sqrt(2 tau h) N
//     leimkuhler_matthews   the same, with the mean of this step's N and the last step's
//     tamed                 Euler's step with a shortened g; see taming.hpp
//     mala                  Euler's step as a proposal, with Metropolis and Hastings's test
#pragma once

#include "simd/exits.hpp"
#include "simd/taming.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Takes the step, or for MALA proposes it. A particle's normals form one sequence over the steps
// and the axes, so its noise depends only on the seed, its number and the dimension.
template <class T>
void move(const WalkSettings<T>& walk, const Walkers<T>& walkers, const WalkStep& step) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const Walkers<T> w = walkers; // a copy that the stores below cannot alias
    const Index dim = walk.dim;
    const V size(T(step.size));
    if (walk.scheme == Scheme::tamed) tame(walk, w, T(step.size));

    for (Index axis = 0; axis < dim; ++axis) {
        const std::uint64_t place = step.number * dim + axis; // in the sequence of normals
        // The first step has no last noise to take the mean with, so it draws one.
        if (walk.scheme == Scheme::leimkuhler_matthews && step.number == 0)
            for (Index b = 0; b < w.blocks; ++b) {
                alignas(vector_alignment) T normals[4 * B];
                draw_normals(walk, w, b, Stream::walk, axis, 1, normals);
                for (Index lane = 0; lane < B; ++lane)
                    w.lag[(b * dim + axis) * B + lane] = normals[lane];
            }
        if (place % 4 == 0 || (step.fresh && axis == 0))
            for (Index b = 0; b < w.blocks; ++b)
                draw_normals(walk, w, b, Stream::walk, place / 4, 0, w.noise + 4 * b * B);

        const V amplitude(T(__builtin_sqrt(2 * step.temperatures[axis] * step.size)));
        const Walls<T> walls = walk.walls[axis];
        const bool has_no_walls = __builtin_isinf(walls.low) && __builtin_isinf(walls.high);
        // Calls body(own, this axis's offset, x - h g, N) for each vector of particles.
        const auto each = [&](auto body) RHOFLOW_INLINE_LAMBDA {
            for_each_walker<T>(w.blocks, dim, [&](Index own, Index first) RHOFLOW_INLINE_LAMBDA {
                const Index at = first + axis * B;
                const V noise = load(w.noise + (4 * (own / B) + place % 4) * B + own % B);
                body(own, at, fnma(size, load(w.gradient + at), load(w.x + at)), noise);
            });
        };
        switch (walk.scheme) {
        case Scheme::mala:
            // The logarithm of the acceptance ratio begins as |N|^2 / 2, from the density of the
            // proposal. It is -infinity beyond a reflecting wall, so that such a proposal is
            // rejected.
            each([&](Index own, Index at, V drifted, V noise) {
                V trial = fma(amplitude, noise, drifted),
                  odds = axis > 0 ? load(w.odds + own) : zero<T>();
                store(w.lag + at, trial - load(w.x + at));
                if (!walls.periodic)
                    odds = select((trial < walls.low) | (trial > walls.high),
                                  V(-std::numeric_limits<T>::infinity()), odds);
                fold(walls, trial);
                store(w.trial + at, trial), store(w.odds + own, fma(T(0.5) * noise, noise, odds));
            });
            break;
        case Scheme::leimkuhler_matthews:
            // The noise that carries over is mirrored with its particle, as a velocity would be.
            each([&](Index, Index at, V drifted, V noise) RHOFLOW_INLINE_LAMBDA {
                V next = fma(T(0.5) * amplitude, noise + load(w.lag + at), drifted);
                store(w.lag + at, has_no_walls ? noise : select(fold(walls, next), -noise, noise));
                store(w.x + at, next);
            });
            break;
        case Scheme::euler:
        case Scheme::tamed: {
            T* const out = walk.absorbs ? w.trial : w.x;
            each([&, folds = !has_no_walls && !walk.absorbs](Index, Index at, V drifted, V noise)
                     RHOFLOW_INLINE_LAMBDA {
                         V next = fma(amplitude, noise, drifted);
                         if (folds) fold(walls, next);
                         store(out + at, next);
                     });
            break;
        }
        }
    }
    if (walk.absorbs) absorb(walk, w, step);
}

// Makes Metropolis and Hastings's test of the proposals, and returns how many it accepted. With the
// displacement d in `lag` and the gradient g' at the proposal, the logarithm of the ratio is
//
//     |N|^2 / 2 - (V' - V + |h g' - d|^2 / (4 h)) / tau.
template <class T>
Index accept(const WalkSettings<T>& walk, const Walkers<T>& w, const WalkStep& step) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const T beta = T(1 / step.temperatures[0]), size = T(step.size);
    alignas(vector_alignment) T exponentials[B];
    V accepted = zero<T>();
    for_each_walker<T>(w.blocks, walk.dim, [&](Index own, Index first) {
        if (own % B == 0) draw_exponentials(walk, w, own / B, step, exponentials);
        V reverse_noise_square = zero<T>();
        for (Index at = first; at < first + walk.dim * B; at += B) {
            const V noise = fms(V(size), load(w.trial_gradient + at), load(w.lag + at));
            reverse_noise_square = fma(noise, noise, reverse_noise_square);
        }
        const V odds =
            load(w.odds + own) - beta * (load(w.trial_value + own) - load(w.value + own) +
                                         reverse_noise_square * (T(0.25) / size));
        const auto taken = odds > -load(exponentials + own % B);
        const auto take = [&](T* to, const T* from) {
            store(to, select(taken, load(from), load(to)));
        };
        for (Index at = first; at < first + walk.dim * B; at += B)
            take(w.x + at, w.trial + at), take(w.gradient + at, w.trial_gradient + at);
        take(w.value + own, w.trial_value + own);
        accepted += select(taken, load(w.alive + own), zero<T>());
    });
    return Index(reduce_add(accepted));
}

} // namespace rhoflow::RHOFLOW_ISA
