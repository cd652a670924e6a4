// From an activation's name at run time to its type at compile time, once for a whole loop.
#pragma once

#include "simd/activations.hpp"
#include "simd/pair_functions.hpp"
#include "simd/piecewise.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class Sigma>
concept SlopeFromValue = requires { &Sigma::slope_at; };
template <class Sigma>
concept Curved = !SlopeFromValue<Sigma> || requires { &Sigma::curvature_at; };

template <class T, class Body>
RHOFLOW_INLINE auto with_activation(const Activation<T>& activation, Body body) {
    switch (activation.function) {
#define RHOFLOW_CASE(name, Type)                                                                   \
    case Function::name: return body(Type<T>{});
        RHOFLOW_ACTIVATIONS(RHOFLOW_CASE)
    case Function::radial: return body(Radial<T>{});
    case Function::arc_cosine: return body(ArcCosine<T>{});
    case Function::arc_sine: return body(ArcSine<T>{});
    case Function::piecewise: break;
    }
    return body(Piecewise<T>(activation.pieces));
}

template <class Sigma, class T>
RHOFLOW_INLINE Both<Jet<T>> jets_of(const Sigma& sigma, Both<Vector<T>> z) {
    if constexpr (requires { sigma(z); }) {
        return sigma(z);
    } else {
        return {sigma(z[0]), sigma(z[1])};
    }
}

// For one row of a block: keeps what `slope_of` will need of sigma(z), and returns the values.
template <class Sigma, class T>
RHOFLOW_INLINE Both<Vector<T>> activate(const Sigma& sigma, Both<Vector<T>> z, Activity<T> kept,
                                        Index at) {
    const Both<Jet<T>> jets = jets_of(sigma, z);
    RHOFLOW_UNROLL
    for (int half = 0; half < halves; ++half, at += lanes<T>) {
        store(kept.values + at, jets[half].value);
        if constexpr (!SlopeFromValue<Sigma>) store(kept.slopes + at, jets[half].slope);
    }
    return {jets[0].value, jets[1].value};
}

template <class Sigma, class T> RHOFLOW_INLINE Vector<T> slope_of(Activity<T> kept, Index at) {
    if constexpr (SlopeFromValue<Sigma>) {
        return Sigma::slope_at(load(kept.values + at));
    } else {
        return load(kept.slopes + at);
    }
}

// The value, or the first or second derivative, at each entry of an array of any alignment.
template <class T>
void evaluate(const Activation<T>& activation, int derivative, const T* z, Index count, T* out) {
    with_activation(activation, [&](const auto& sigma) {
        for (Index first = 0; first < count; first += block_size<T>) {
            const Index used = lesser(block_size<T>, count - first);
            alignas(64) T entries[block_size<T>] = {};
            for (Index lane = 0; lane < used; ++lane) entries[lane] = z[first + lane];
            const Both<Vector<T>> row = load_row(entries);
            const Both<Jet<T>> jets = jets_of(sigma, row);
            for (int half = 0; half < halves; ++half) {
                const auto [value, slope, curvature] = jets[half];
                const Vector<T> result = derivative == 0   ? value
                                         : derivative == 1 ? slope
                                                           : curvature;
                store(entries + half * lanes<T>, select(isnan(row[half]), row[half], result));
            }
            for (Index lane = 0; lane < used; ++lane) out[first + lane] = entries[lane];
        }
    });
}

} // namespace rhoflow::RHOFLOW_ISA
