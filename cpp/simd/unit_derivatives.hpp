// One particle's first and second derivatives on a run of samples, which lie along the lanes.
//
// A ridge unit has grad sigma = sigma' x and Hess sigma = sigma'' x x'. A radial unit has the same
// form, with e = (x - w) / scale^2 in place of x and sigma in place of both derivatives, except
// that its Hessian has the further term -sigma I / scale^2. Below, e stands for x in a ridge unit.
#pragma once

#include "simd/flow_kernels.hpp"
#include "simd/flow_stages.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Writes the value, slope and curvature to `jets`, [panel][3][lane]. For a radial unit it also
// writes the vectors e, which are laid out as x is.
inline void unit_jets(const SamplePanels& samples, const ParticleView& unit, double* jets,
                      double* e) {
    using V = Vector<double>;
    constexpr Index B = block_size<double>, L = lanes<double>;
    const double* w = unit.theta + samples.outputs;
    const double precision = unit.activation.precision;
    const bool radial = unit.activation.function == Function::radial;
    const auto fill = [&](const auto& sigma) {
        for (Index panel = 0; panel < samples.count; ++panel) {
            Both<V> z{zero<double>(), zero<double>()};
            for (Index k = 0; k < samples.inputs; ++k)
                for (int half = 0; half < halves; ++half) {
                    const Index at = (panel * samples.inputs + k) * B + half * L;
                    if (!radial) {
                        z[half] = fma(load(samples.x + at), V(w[k]), z[half]);
                        continue;
                    }
                    const V gap = load(samples.x + at) - w[k];
                    z[half] = fma(gap * (precision / 2), gap, z[half]);
                    store(e + at, gap * precision);
                }
            const Both<Jet<double>> found = jets_of(sigma, z);
            for (int half = 0; half < halves; ++half) {
                auto [value, slope, curvature] = found[half];
                if (radial) slope = curvature = value;
                if (unit.slopes) slope = load(unit.slopes + panel * B + half * L);
                double* to = jets + 3 * panel * B + half * L;
                store(to, value), store(to + B, slope), store(to + 2 * B, curvature);
            }
        }
    };
    if (unit.activation.function == Function::tanh) return fill(SaturatedTanh{});
    with_activation(unit.activation, fill);
}

inline void unit_derivatives(const SamplePanels& samples, const ParticleView& unit, double* scratch,
                             const UnitDerivatives& out) {
    using V = Vector<double>;
    constexpr Index B = block_size<double>, L = lanes<double>;
    const Index count = samples.count, outputs = samples.outputs, inputs = samples.inputs;
    double *jets = scratch, *weights = jets + 3 * count * B, *own_e = weights + count * B,
           *gradient = own_e + count * inputs * B;
    unit_jets(samples, unit, jets, own_e);
    const bool radial = unit.activation.function == Function::radial;
    const double *e = radial ? own_e : samples.x, *a = unit.theta;

    for (Index panel = 0; panel < count; ++panel)
        // For this column of L, find L' grad sigma* in the coordinates, and map it to the
        // variables.
        for (Index column = 0; column < outputs; ++column) {
            for (Index lane = 0; lane < B; lane += L) {
                const V value = load(jets + 3 * panel * B + lane);
                V along_a = zero<double>(), along_mean = zero<double>();
                for (Index c = 0; c < outputs; ++c) {
                    const V root = load(samples.curvature_roots +
                                        ((panel * outputs + column) * outputs + c) * B + lane);
                    store(gradient + c * B + lane, root * value);
                    along_a = fma(root, V(a[c]), along_a);
                    if (samples.mean_unit)
                        along_mean =
                            fma(root, load(samples.mean_unit + (panel * outputs + c) * B + lane),
                                along_mean);
                }
                const V slope = along_a * load(jets + (3 * panel + 1) * B + lane);
                if (unit.inner)
                    for (Index k = 0; k < inputs; ++k)
                        store(gradient + (outputs + k) * B + lane,
                              slope * load(e + (panel * inputs + k) * B + lane));
                if (samples.mean_unit)
                    store(gradient + (unit.coordinates - 1) * B + lane,
                          along_a * value - along_mean);
            }
            multiply<Layout::by_rows>(
                unit.variables, unit.map, unit.coordinates, unit.coordinates, gradient, 0.0,
                out.gradients + (panel * outputs + column) * out.panel_stride);
        }

    // Returns the sum over the samples of term(panel, lane).
    const auto sum = [&](auto term) RHOFLOW_INLINE_LAMBDA {
        V low = zero<double>(), high = zero<double>();
        for (Index panel = 0; panel < count; ++panel) low += term(panel, 0), high += term(panel, L);
        return reduce_add(low + high);
    };
    // Returns a term that reads one row of panels that have `rows` rows each.
    const auto row_of = [](const double* panels, Index rows, Index row) RHOFLOW_INLINE_LAMBDA {
        return [=](Index panel, Index lane)
                   RHOFLOW_INLINE_LAMBDA { return load(panels + (panel * rows + row) * B + lane); };
    };
    const auto sum_of_products = [&](auto... factors) RHOFLOW_INLINE_LAMBDA {
        return sum([&](Index panel, Index lane)
                       RHOFLOW_INLINE_LAMBDA { return (factors(panel, lane) * ...); });
    };
    double force_along_a = 0;
    for (Index c = 0; c < outputs; ++c) {
        const auto u = row_of(samples.residuals, outputs, c);
        const double force = sum_of_products(u, row_of(jets, 3, 0));
        out.outer_force[c] += force, force_along_a += a[c] * force;
        if (unit.inner)
            for (Index k = 0; k < inputs; ++k)
                out.mixed[c * inputs + k] +=
                    sum_of_products(u, row_of(jets, 3, 1), row_of(e, inputs, k));
    }
    // A unit whose slopes are given is piecewise linear, and has no curvature.
    if (!unit.inner || unit.slopes) return;
    for (Index panel = 0; panel < count; ++panel)
        for (Index lane = 0; lane < B; lane += L) {
            V along_a = zero<double>();
            for (Index c = 0; c < outputs; ++c)
                along_a = fma(row_of(samples.residuals, outputs, c)(panel, lane), V(a[c]), along_a);
            store(weights + panel * B + lane, along_a * row_of(jets, 3, 2)(panel, lane));
        }
    for (Index k = 0; k < inputs; ++k) {
        for (Index l = 0; l <= k; ++l)
            out.inner_hessian[k * inputs + l] +=
                sum_of_products(row_of(weights, 1, 0), row_of(e, inputs, k), row_of(e, inputs, l));
        if (radial) out.inner_hessian[k * inputs + k] -= force_along_a * unit.activation.precision;
    }
}

} // namespace rhoflow::RHOFLOW_ISA
