// From an activation's name at run time to its type at compile time, once for a whole loop.
#pragma once

#include "simd/activations.hpp"
#include "simd/piecewise.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class Sigma>
concept SlopeFromValue = requires { &Sigma::slope_at; };

template <class T, class Body>
RHOFLOW_INLINE auto with_activation(const Activation<T>& activation, Body body) {
    switch (activation.function) {
    case Function::relu: return body(Relu<T>{});
    case Function::leaky_relu: return body(LeakyRelu<T>{});
    case Function::tanh: return body(Tanh<T>{});
    case Function::erf: return body(Erf<T>{});
    case Function::sigmoid: return body(Sigmoid<T>{});
    case Function::softplus: return body(Softplus<T>{});
    case Function::gelu: return body(Gelu<T>{});
    case Function::silu: return body(Silu<T>{});
    case Function::sin: return body(Sin<T>{});
    case Function::linear: return body(Linear<T>{});
    case Function::piecewise: break;
    }
    return body(Piecewise<T>(activation.pieces));
}

// Keeps what `slope_of` will need of sigma(z), and returns the value.
template <class Sigma, class T>
RHOFLOW_INLINE Vector<T> activate(const Sigma& sigma, Vector<T> z, Activity<T> kept, Index at) {
    const Jet<T> jet = sigma(z);
    store(kept.values + at, jet.value);
    if constexpr (!SlopeFromValue<Sigma>) store(kept.slopes + at, jet.slope);
    return jet.value;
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
        for (Index first = 0; first < count; first += lanes<T>) {
            const Index used = lesser(lanes<T>, count - first);
            alignas(64) T entries[lanes<T>] = {};
            for (Index lane = 0; lane < used; ++lane) entries[lane] = z[first + lane];
            const Vector<T> argument = load(entries);
            const auto [value, slope, curvature] = sigma(argument);
            const Vector<T> result = derivative == 0 ? value : derivative == 1 ? slope : curvature;
            store(entries, select(isnan(argument), argument, result));
            for (Index lane = 0; lane < used; ++lane) out[first + lane] = entries[lane];
        }
    });
}

} // namespace rhoflow::RHOFLOW_ISA
