// Turns an activation's name at run time into its type at compile time, once for a whole loop.
//
// It also holds the few functions through which kernels use an activation of any type.
#pragma once

#include "simd/activations.hpp"
#include "simd/pair_functions.hpp"
#include "simd/piecewise.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Whether an activation's slope follows from its value, and whether its curvature may differ from
// 0.
template <class Sigma>
concept SlopeFromValue = requires { &Sigma::slope_at; };
template <class Sigma>
concept Curved = !SlopeFromValue<Sigma> || requires { &Sigma::curvature_at; };

// Returns body(sigma), where sigma is the struct that computes this activation.
template <class T, class Body>
RHOFLOW_INLINE auto with_activation(const Activation<T>& activation, Body body) {
    switch (activation.function) {
#define RHOFLOW_CASE(name, Type)                                                                   \
    case Function::name: return body(Type<T>{});
        RHOFLOW_ACTIVATIONS(RHOFLOW_CASE)
    case Function::radial: return body(Radial<T>{});
    case Function::arc_cosine: return body(ArcCosine<T>{});
    case Function::arc_sine: return body(ArcSine<T>{});
    case Function::piecewise: return body(Piecewise<T>(activation.pieces));
    }
    unsupported_case();
}

// Returns the jets on a block row, whether sigma takes one vector at a time or both.
template <class Sigma, class T>
RHOFLOW_INLINE Both<Jet<T>> jets_of(const Sigma& sigma, Both<Vector<T>> z) {
    if constexpr (requires { sigma(z); }) {
        return sigma(z);
    } else {
        return {sigma(z[0]), sigma(z[1])};
    }
}

// Returns sigma(z) for a block row, and keeps what `slope_of` will need at the offset `at`.
template <class Sigma, class T>
RHOFLOW_INLINE Both<Vector<T>> activate(const Sigma& sigma, Both<Vector<T>> z,
                                        TileActivations<T> kept, Index at) {
    const Both<Jet<T>> jets = jets_of(sigma, z);
    RHOFLOW_UNROLL
    for (int half = 0; half < halves; ++half, at += lanes<T>) {
        store(kept.values + at, jets[half].value);
        if constexpr (!SlopeFromValue<Sigma>) store(kept.slopes + at, jets[half].slope);
    }
    return {jets[0].value, jets[1].value};
}

// Returns sigma'(z) for the vector that `activate` kept at the offset `at`.
template <class Sigma, class T>
RHOFLOW_INLINE Vector<T> slope_of(TileActivations<T> kept, Index at) {
    if constexpr (SlopeFromValue<Sigma>) {
        return Sigma::slope_at(load(kept.values + at));
    } else {
        return load(kept.slopes + at);
    }
}

// Writes derivative 0, 1 or 2 at each entry of an array of any alignment. A NaN stays a NaN.
template <class T>
void evaluate(const Activation<T>& activation, int derivative, const T* z, Index count, T* out) {
    with_activation(activation, [&](const auto& sigma) {
        for (Index first = 0; first < count; first += block_size<T>) {
            const Index used = min_index(block_size<T>, count - first);
            alignas(vector_alignment) T entries[block_size<T>] = {};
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
