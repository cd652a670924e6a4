// Builds the table of flow_kernels.hpp for one instruction set.
#include "simd/kink_scan.hpp"
#include "simd/lu.hpp"
#include "simd/unit_derivatives.hpp"

namespace rhoflow::RHOFLOW_ISA {

namespace {

void multiply_panel(Operand operand, Index rows, const double* scalars, Index stride, Index depth,
                    const double* panel, double keep, double* out) {
    switch (operand) {
    case Operand::as_stored:
        return multiply<Layout::by_rows>(rows, scalars, stride, depth, panel, keep, out);
    case Operand::transposed:
        return multiply<Layout::by_columns>(rows, scalars, stride, depth, panel, keep, out);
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
