// The sums over samples that a step of ICA needs; see `NaturalKernels::add_sources`.
#pragma once

#include "simd/maths.hpp"
#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

// log cosh y = |y| - log(1 + |tanh y|), so one logarithm of a product serves all the samples. Each
// factor is at most 2, so the product of under 1000 cannot overflow.
inline void add_sources(const double* x, Index count, Index depth, const double* weights,
                        bool linear, double* y, double* sums) {
    using V = Vector<double>;
    constexpr Index B = block_size<double>, L = lanes<double>;
    multiply<Layout::by_rows>(count, x, depth, depth, weights, 0.0, y);
    if (!linear)
        for (Index lane = 0; lane < B; lane += L) {
            V sizes = zero<double>(), product(1.0), squares = zero<double>();
            for (Index at = lane; at < count * B; at += B) {
                const V source = load(y + at), phi = hyperbolic_tangent(source);
                store(y + at, phi);
                sizes += abs(source);
                product = fma(product, abs(phi), product);
                squares = fma(phi, phi, squares);
            }
            double* last = sums + depth * B + lane;
            store(last, load(last) + (sizes - log(product))),
                store(last + B, load(last + B) + squares);
        }
    multiply<Layout::by_columns>(depth, x, depth, count, y, 1.0, sums);
}

} // namespace rhoflow::RHOFLOW_ISA
