// The Fokker-Planck operator with Scharfetter and Gummel's fluxes, as jumps between a grid's cells.
#pragma once

#include "simd/grid_kernels.hpp"
#include "simd/maths.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Over a rise r in the potential, jumps have the rate r / (exp(r / tau) - 1). The rates up and down
// are then in the Gibbs ratio, and at tau = 0 they are those of the upwind scheme. The downhill
// rate is worked out as the uphill one plus |r|.
inline void add_rates(const double* rises, Index count, double temperature, double weight,
                      double* up, double* down) {
    using V = Vector<double>;
    // Below the first value of |r| / tau the uphill rate is tau, and above the second it is 0. The
    // third keeps the exponential finite.
    constexpr double flat = 1e-100, steep = 600, largest_exponent = 700;
    for (Index at = 0; at < count; at += lanes<double>) {
        const V rise = load(rises + at), size = abs(rise);
        V uphill = zero<double>();
        if (temperature > 0) {
            const V ratio = size * (1 / temperature);
            uphill =
                select(ratio < flat, V(temperature), size / expm1(min(ratio, V(largest_exponent))));
            uphill = select(ratio > steep, zero<double>(), uphill);
        }
        store(up + at, fma(V(weight), uphill + max(-rise, zero<double>()), load(up + at)));
        store(down + at, fma(V(weight), uphill + max(rise, zero<double>()), load(down + at)));
    }
}

// A pass on a grid of `Dim` axes, which adds to `p.sum` if `Sums`. A face's flux is worked out in
// the same way from both of its sides, so mass is conserved to rounding.
template <int Dim, bool Sums>
void pass_over_rows(const Stencil s, const StencilPass p, Range rows) {
    using V = Vector<double>;
    constexpr Index L = lanes<double>;
    const Index length = s.shape[2], apart[2] = {s.shape[1] * s.stride, s.stride};
    const V keep(p.keep), gain(p.gain), before(p.before), after(p.after);
    for (Index row = rows.begin; row < rows.end; ++row) {
        const Index first = row * s.stride,
                    place[2] = {Dim > 2 ? row / s.shape[1] : 0, Dim > 2 ? row % s.shape[1] : row};
        // The offsets of the neighbouring rows along the first two axes, which wrap round.
        Index below[2] = {}, above[2] = {};
        for (int axis = 3 - Dim; axis < 2; ++axis) {
            below[axis] = (place[axis] == 0 ? s.shape[axis] - 1 : -1) * apart[axis];
            above[axis] = (place[axis] == s.shape[axis] - 1 ? 1 - s.shape[axis] : 1) * apart[axis];
        }
        // The net flux up through a face, from the densities below and above it.
        const auto flux = [&](int axis, Index face, V lower, V upper) RHOFLOW_INLINE_LAMBDA {
            return fms(load(s.up[axis] + face), lower, load(s.down[axis] + face) * upper);
        };
        // Along a row, neighbours are shuffled in from registers, since a load across two cache
        // lines costs double. `behind` holds the fluxes through the previous vector's upper faces.
        V next = load(p.now + first), behind = load(p.now + first - L);
        behind = flux(2, first - L, behind, straddle<1>(behind, next));
        for (Index at = first; at < first + length; at += L) {
            const V here = next, old = load(p.change + at);
            next = load(p.now + at + L);
            V inflow = zero<double>();
            RHOFLOW_UNROLL
            for (int axis = 3 - Dim; axis < 2; ++axis) {
                const Index low = at + below[axis];
                inflow += flux(axis, low, load(p.now + low), here) -
                          flux(axis, at, here, load(p.now + at + above[axis]));
            }
            const V out = flux(2, at, here, straddle<1>(here, next));
            inflow += straddle<L - 1>(behind, out) - out, behind = out;
            const V change = fma(gain, inflow, keep * old);
            store(p.change + at, change), store(p.next + at, here + change);
            if constexpr (Sums)
                store(p.sum + at, load(p.sum + at) + fma(before, old, after * change));
        }
        // Fill in the ghost cells.
        p.next[first - 1] = p.next[first + length - 1], p.next[first + length] = p.next[first];
    }
}

inline void pass(const Stencil& s, const StencilPass& p, Range rows) {
    using Version = void (*)(Stencil, StencilPass, Range);
    constexpr Version with_sum[3] = {pass_over_rows<1, true>, pass_over_rows<2, true>,
                                     pass_over_rows<3, true>};
    constexpr Version without_sum[3] = {pass_over_rows<1, false>, pass_over_rows<2, false>,
                                        pass_over_rows<3, false>};
    (p.sum ? with_sum : without_sum)[s.dim - 1](s, p, rows);
}

} // namespace rhoflow::RHOFLOW_ISA
