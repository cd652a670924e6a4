// Updates of float32 weights that lose nothing on average, for batch-1 SGD.
//
// A carry (carry.hpp) would double the memory that those steps pass through, and cost them a fifth
// to two thirds more time. Instead a *dither* of between -1/2 and 1/2 of a unit in the weight's
// last place is added to each update before it is rounded. An update of p < 1 such units then moves
// the weight by one unit at a fraction p of the steps. The dithers are successive multiples of the
// golden ratio, modulo 1, which cover their range evenly. So n equal updates add up correctly to
// within O(log n) units.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns the dither for the update of this number, as a multiple of a weight's leading bit.
template <class T> RHOFLOW_INLINE T dither_of(std::uint64_t number) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15; // its fraction, times 2^64
    // The top 23 bits, centred in (-1/2, 1/2), times the last place 2^-23.
    return (T(std::int64_t(number * golden_ratio) >> 41) + T(0.5)) * T(0x1p-46);
}

// Applies an update to a vector of weights, with weight decay if `Decays`, and in float32 with the
// dither. The decay is subtracted, since a factor 1 - decay might round to 1.
template <class T, bool Decays> struct Update {
    using V = Vector<T>;
    V decay, dither;

    // Returns theta + change - decay * theta.
    RHOFLOW_INLINE V operator()(V theta, V change) const {
        if constexpr (Decays) change = fnma(decay, theta, change);
        if constexpr (is_single<T>) change = fma(dither, leading_bit(theta), change);
        return theta + change;
    }

    // Returns theta + gain * direction - decay * theta.
    RHOFLOW_INLINE V operator()(V theta, V gain, V direction) const {
        const V base = is_single<T> ? dither * leading_bit(theta) : theta;
        const V sum = fma(gain, direction, Decays ? fnma(decay, theta, base) : base);
        return is_single<T> ? theta + sum : sum;
    }

    // The largest power of two that is at most |theta|.
    static RHOFLOW_INLINE V leading_bit(V theta) {
        return theta & V(std::numeric_limits<T>::infinity());
    }
};

// Calls body(update), with an `Update` that does no arithmetic for the decay if that is 0.
template <class T, class Body> RHOFLOW_INLINE void with_update(T decay, T dither, Body body) {
    if (decay == 0) return body(Update<T, false>{zero<T>(), Vector<T>(dither)});
    body(Update<T, true>{Vector<T>(decay), Vector<T>(dither)});
}

} // namespace rhoflow::RHOFLOW_ISA
