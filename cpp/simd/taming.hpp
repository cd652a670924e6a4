// The tamed scheme: Euler's step, with a drift that is shortened where the potential is steep.
//
// A particle measures the curvature between its last two points, kappa = |g - g'| / |x - x'|, and
// drifts by min(h, 1 / kappa) g. The product h kappa has no unit, so the path is the same in any
// units. `Walkers::lag` holds the earlier point x' and then its gradient g', [block][2 dim][lane].
#pragma once

#include "simd/walkers.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns the length of the vector with the entries component(axis). They are divided by the
// largest first, since their squares might overflow or vanish.
template <class T, class Component>
RHOFLOW_INLINE Vector<T> length_of(Index dim, Component component) {
    if (dim == 1) return abs(component(0));
    Vector<T> top(std::numeric_limits<T>::min()), sum = zero<T>();
    for (Index axis = 0; axis < dim; ++axis) top = max(top, abs(component(axis)));
    const Vector<T> unit = T(1) / top;
    for (Index axis = 0; axis < dim; ++axis) {
        const Vector<T> part = component(axis) * unit;
        sum = fma(part, part, sum);
    }
    return top * sqrt(sum);
}

// The last two points of one vector of particles, and their gradients. Axes lie a block row apart.
template <class T> struct Secant {
    static constexpr Index B = block_size<T>;
    Index dim;
    T *x, *gradient, *last_x, *last_gradient;

    RHOFLOW_INLINE Secant(const Walkers<T>& w, Index dim, Index own, Index first)
        : dim(dim), x(w.x + first), gradient(w.gradient + first),
          last_x(w.lag + first + own / B * dim * B), last_gradient(last_x + dim * B) {}

    // Returns |x - x'|, to the nearest image on a periodic axis.
    RHOFLOW_INLINE Vector<T> distance(const Walls<T>* walls) const {
        return length_of<T>(dim, [&](Index axis) RHOFLOW_INLINE_LAMBDA {
            const Vector<T> gap = load(x + axis * B) - load(last_x + axis * B);
            if (!walls[axis].periodic) return gap;
            const T period = walls[axis].high - walls[axis].low;
            return gap - period * nearbyint(gap / period);
        });
    }

    // Returns |g - g'|.
    RHOFLOW_INLINE Vector<T> gradient_change() const {
        return length_of<T>(dim, [&](Index axis) RHOFLOW_INLINE_LAMBDA {
            return load(gradient + axis * B) - load(last_gradient + axis * B);
        });
    }

    // In the chosen lanes, sets x' and g' to this point and its gradient.
    RHOFLOW_INLINE void remember(xsimd::batch_bool<T> chosen, const T* point,
                                 const T* slope) const {
        for (Index at = 0; at < dim * B; at += B) {
            store(last_x + at, select(chosen, load(point + at), load(last_x + at)));
            store(last_gradient + at, select(chosen, load(slope + at), load(last_gradient + at)));
        }
    }
};

// Returns min(1, 1 / (h kappa)) from |x - x'| and h |g - g'|, or 1 for a particle that has not
// moved.
template <class T>
RHOFLOW_INLINE Vector<T> taming_factor(Vector<T> distance, Vector<T> drift_change) {
    const auto steep = (drift_change > distance) & (distance > zero<T>());
    return any(steep) ? select(steep, distance / drift_change, Vector<T>(T(1))) : Vector<T>(T(1));
}

// The secant says little about a drift that is over twice as long as both the last move and the
// noise. Such a particle looks ahead for its second point. It tries Euler's drift, and halves that
// until the gradient changes by no more than half its length. This is one round of that search.
// `odds` holds the share of the drift that is on trial, or 0 for a particle that is not searching.
template <class T>
bool look_ahead(const WalkSettings<T>& walk, const Walkers<T>& w, const WalkStep& step,
                bool first_round) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    const T size = T(step.size);
    double variance = 0;
    for (Index axis = 0; axis < walk.dim; ++axis)
        variance += 2 * step.temperatures[axis] * step.size;
    const V noise(T(__builtin_sqrt(variance)));
    bool searching = false;
    for_each_walker<T>(w.blocks, walk.dim, [&](Index own, Index first) {
        const Secant<T> secant(w, walk.dim, own, first);
        const V slope =
            length_of<T>(walk.dim, [&](Index axis) { return load(secant.gradient + axis * B); });
        auto on_trial = (load(w.alive + own) != zero<T>()) & isfinite(slope);
        V share(T(1));
        if (first_round) {
            const V distance = secant.distance(walk.walls);
            const V drift =
                size * slope * taming_factor<T>(distance, size * secant.gradient_change());
            on_trial = on_trial & (drift > T(2) * max(distance, noise));
        } else {
            share = T(0.5) * load(w.odds + own);
            on_trial = share > zero<T>();
            secant.remember(on_trial, w.trial + first, w.trial_gradient + first);
            on_trial = on_trial & !(secant.gradient_change() <= T(0.5) * slope);
        }
        xsimd::batch_bool<T> moves(false);
        for (Index axis = 0, at = first; axis < walk.dim; ++axis, at += B) {
            const V x = load(w.x + at);
            V trial = select(on_trial, fnma(share * size, load(w.gradient + at), x), x);
            moves = moves | (on_trial & (trial != x));
            if (any(on_trial)) trial = confined(walk.walls[axis], trial);
            store(w.trial + at, trial);
        }
        store(w.odds + own, select(moves, share, zero<T>()));
        searching = searching || any(moves);
    });
    return searching;
}

// Replaces the gradient by g min(1, 1 / (h kappa)), and remembers this point for the next step.
template <class T> void tame(const WalkSettings<T>& walk, const Walkers<T>& w, T size) {
    for_each_walker<T>(w.blocks, walk.dim, [&](Index own, Index first) {
        const Secant<T> secant(w, walk.dim, own, first);
        const Vector<T> factor =
            taming_factor<T>(secant.distance(walk.walls), size * secant.gradient_change());
        secant.remember(xsimd::batch_bool<T>(true), secant.x, secant.gradient);
        for (Index at = 0; at < walk.dim * block_size<T>; at += block_size<T>)
            store(secant.gradient + at, factor * load(secant.gradient + at));
    });
}

} // namespace rhoflow::RHOFLOW_ISA
