#include "simd/flow_stages.hpp"
#include "simd/lu.hpp"
#include "simd/unit_derivatives.hpp"

namespace rhoflow::RHOFLOW_ISA {

namespace {

using V = Vector<double>;
constexpr Index B = block_size<double>, L = lanes<double>;

void multiply_panel(Operand operand, Index rows, const double* scalars, Index stride, Index depth,
                    const double* panel, double keep, double* out) {
    if (operand == Operand::transposed)
        return multiply<Layout::by_columns>(rows, scalars, stride, depth, panel, keep, out);
    multiply<Layout::by_rows>(rows, scalars, stride, depth, panel, keep, out);
}

void scan_kinks(const KinkScan& scan, const Gates& gates, Index block, Range samples,
                double* scratch, GateBits* suspects) {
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

} // namespace

extern constexpr FlowKernels flow{.multiply = multiply_panel,
                                  .factor_panel = factor_panel,
                                  .divide_by_lower = divide_by_lower,
                                  .solve_transposed = solve_transposed,
                                  .unit_derivatives = unit_derivatives,
                                  .scan_kinks = scan_kinks};

} // namespace rhoflow::RHOFLOW_ISA
