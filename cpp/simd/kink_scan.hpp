// Finds the few kinks that a block of particles may have crossed during one step of a flow.
#pragma once

#include "simd/flow_kernels.hpp"
#include "simd/flow_stages.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Over the step, z stays within margin * |x| of the range between its values at the two ends. The
// *clearance* is the distance from that range to the knot, on the side that the gate stands for.
inline void scan_kinks(const KinkScan& scan, const Gates& gates, Index block, Range samples,
                       double* scratch, GateBits* suspects) {
    using V = Vector<double>;
    constexpr Index B = block_size<double>, L = lanes<double>;
    const Index count = samples.end - samples.begin, knots = gates.knot_count;
    const double* x = scan.x + samples.begin * scan.x_stride;
    double *from = scratch, *to = scratch + count * B;
    multiply<Layout::by_rows>(count, x, scan.x_stride, scan.inputs, scan.from, 0.0, from);
    multiply<Layout::by_rows>(count, x, scan.x_stride, scan.inputs, scan.to, 0.0, to);
    const GateBits* open = gates.open + (block * gates.samples + samples.begin) * knots;
    const Both<V> margins = load_row(scan.margins);
    for (Index s = 0; s < count; ++s)
        for (Index k = 0; k < knots; ++k) {
            unsigned bits = 0;
            RHOFLOW_UNROLL
            for (int half = 0; half < halves; ++half) {
                const V first = load(from + s * B + half * L), last = load(to + s * B + half * L);
                const V knot(gates.knots[k]);
                const V clearance = select(lanes_of(open[s * knots + k], half),
                                           min(first, last) - knot, knot - max(first, last));
                const auto close = clearance < margins[half] * scan.x_lengths[samples.begin + s];
                bits |= unsigned(close.mask()) << (half * L);
            }
            suspects[s * knots + k] = GateBits(bits);
        }
}

} // namespace rhoflow::RHOFLOW_ISA
