// Gaussian expectations of any activation, by Gauss-Legendre panels that end at its knots. So a
// kink costs no accuracy, and neither does a spread that makes the activation look like one.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

using Doubles = Vector<double>;

// Sixteen nodes follow a Gaussian to rounding over this many standard deviations.
inline constexpr double widest_panel = 4.5;

RHOFLOW_INLINE Doubles normal_density(Doubles g) {
    return 0.39894228040143267794 * decay(0.5 * g * g);
}

// sigma and its slope at the nodes of one panel.
struct Panel {
    Both<Doubles> g[gauss_nodes], weight[gauss_nodes], value[gauss_nodes], slope[gauss_nodes];
};

inline void activate_nodes(const Quadrature& rule, Index count, Both<Doubles>* values,
                           Both<Doubles>* slopes) {
    with_activation(rule.activation, [=](const auto sigma) {
        for (Index node = 0; node < count; ++node) {
            const Both<Jet<double>> jets = jets_of(sigma, values[node]);
            values[node] = {jets[0].value, jets[1].value},
            slopes[node] = {jets[0].slope, jets[1].slope};
        }
    });
}

// Calls body(panel) for the panels of E sigma(mean + spread G), which differ from lane to lane.
template <class Body>
void for_each_panel(const Quadrature& rule, Both<Doubles> mean, Both<Doubles> spread, double width,
                    Body body) {
    const Doubles reach(rule.reach), least(1e-150);
    const Both<Doubles> inverse{1.0 / max(spread[0], least), 1.0 / max(spread[1], least)};
    Both<Doubles> left{-reach, -reach}, right;
    Panel panel;
    for (Index knot = 0; knot <= rule.knot_count; ++knot, left = right) {
        for (int i = 0; i < halves; ++i)
            right[i] = knot == rule.knot_count
                           ? reach
                           : clip((rule.knots[knot] - mean[i]) * inverse[i], -reach, reach);
        const double pieces =
            __builtin_ceil(reduce_max(max(right[0] - left[0], right[1] - left[1])) / width);
        for (double piece = 0; piece < pieces; ++piece) {
            for (int i = 0; i < halves; ++i) {
                const Doubles step = (right[i] - left[i]) / pieces;
                for (Index node = 0; node < gauss_nodes; ++node) {
                    const Doubles g = fma(step, Doubles(piece + rule.nodes[node]), left[i]);
                    panel.g[node][i] = g;
                    panel.weight[node][i] = step * rule.weights[node] * normal_density(g);
                    panel.value[node][i] = fma(spread[i], g, mean[i]);
                }
            }
            activate_nodes(rule, gauss_nodes, panel.value, panel.slope);
            body(panel);
        }
    }
}

// For a block of spreads s, the orthonormal Hermite coefficients of sigma(s G) and of its slope.
// roots[k] is (sqrt(k / (k + 1)), 1 / sqrt(k + 1)), for the recurrence.
inline void hermite_block(const Quadrature& rule, const double* roots, const double* spreads,
                          double* coefficients, double* tails) {
    constexpr Index at_once = pass_rows == 8 ? 4 : 2;
    auto* sums = reinterpret_cast<Both<Doubles>*>(coefficients);
    const Both<Doubles> none{zero<double>(), zero<double>()};
    for (Index k = 0; k < 2 * (rule.degree + 1); ++k) sums[k] = none;
    Both<Doubles> squares[2] = {none, none};

    // He_k oscillates at the frequency sqrt(k).
    const double width = 16 / (__builtin_sqrt(double(rule.degree)) + 4);
    for_each_panel(rule, none, load_row(spreads), width, [&](const Panel& panel) {
        for (int i = 0; i < halves; ++i)
            for (Index first = 0; first < gauss_nodes; first += at_once) {
                Doubles now[at_once], before[at_once];
                for (Index j = 0, node = first; j < at_once; ++j, ++node) {
                    now[j] = panel.weight[node][i], before[j] = zero<double>();
                    squares[0][i] += now[j] * panel.value[node][i] * panel.value[node][i];
                    squares[1][i] += now[j] * panel.slope[node][i] * panel.slope[node][i];
                }
                for (Index k = 0; k <= rule.degree; ++k) {
                    Doubles value = sums[2 * k][i], slope = sums[2 * k + 1][i];
                    const Doubles ratio(roots[2 * k]), inverse(roots[2 * k + 1]);
                    RHOFLOW_UNROLL
                    for (Index j = 0; j < at_once; ++j) {
                        value = fma(now[j], panel.value[first + j][i], value);
                        slope = fma(now[j], panel.slope[first + j][i], slope);
                        const Doubles next =
                            fms(panel.g[first + j][i] * inverse, now[j], ratio * before[j]);
                        before[j] = now[j], now[j] = next;
                    }
                    sums[2 * k][i] = value, sums[2 * k + 1][i] = slope;
                }
            }
    });

    for (int i = 0; i < halves; ++i) {
        Doubles tail = zero<double>();
        for (int which = 0; which < 2; ++which) {
            Doubles kept = zero<double>();
            for (Index k = rule.degree; k >= 0; --k)
                kept = fma(sums[2 * k + which][i], sums[2 * k + which][i], kept);
            tail = max(tail, (squares[which][i] - kept) / max(squares[which][i], Doubles(1e-300)));
        }
        store(tails + i * lanes<double>, sqrt(tail));
    }
}

// Where the panel from g on must end, for sigma(first g) times sigma(second g) blurred by `blur`.
inline double panel_end(const Quadrature& rule, double g, double first, double second,
                        double blur) {
    double end = g + widest_panel < rule.reach ? g + widest_panel : rule.reach;
    const auto stop_at = [&](double edge) { end = edge > g && edge < end ? edge : end; };
    for (Index knot = 0; knot < rule.knot_count; ++knot) {
        stop_at(rule.knots[knot] / first);
        // Blurring turns what is sharper than itself into a feature of its own width.
        const double centre = rule.knots[knot] / second,
                     width = rule.knot_scales[knot] < 4 * blur ? blur / second : 0;
        stop_at(centre - 8 * width);
        if (g >= centre - 8 * width && g < centre + 8 * width) stop_at(g + 4 * width);
    }
    return end;
}

struct PairMeans {
    double values, slopes;
};

// E[sigma(u) sigma(v)], and that of the slopes, for centred normals of spreads s and t at an angle.
// Given u, v is normal with the spread t * sine.
inline PairMeans pair_means(const Quadrature& rule, double s, double t, double cosine,
                            double sine) {
    constexpr Index L = lanes<double>;
    const double first = cosine < 0 ? -s : s, second = t * __builtin_fabs(cosine), blur = t * sine;
    Doubles values = zero<double>(), slopes = zero<double>();
    for (double left = -rule.reach, right; left < rule.reach; left = right) {
        right = panel_end(rule, left, first, second, blur);
        for (Index node = 0; node < gauss_nodes; node += block_size<double>) {
            Both<Doubles> weight, value[2], slope[2];
            for (int i = 0; i < halves; ++i) {
                const Doubles g =
                    left + (right - left) * Doubles::load_unaligned(rule.nodes + node + i * L);
                weight[i] = (right - left) * Doubles::load_unaligned(rule.weights + node + i * L) *
                            normal_density(g);
                value[0][i] = first * g, value[1][i] = second * g;
            }
            activate_nodes(rule, blur > 0 ? 1 : 2, value, slope);
            if (blur > 0) {
                const Both<Doubles> mean = value[1], spread{Doubles(blur), Doubles(blur)};
                value[1] = slope[1] = {zero<double>(), zero<double>()};
                for_each_panel(rule, mean, spread, widest_panel, [&](const Panel& panel) {
                    for (Index j = 0; j < gauss_nodes; ++j)
                        for (int i = 0; i < halves; ++i) {
                            value[1][i] = fma(panel.weight[j][i], panel.value[j][i], value[1][i]);
                            slope[1][i] = fma(panel.weight[j][i], panel.slope[j][i], slope[1][i]);
                        }
                });
            }
            for (int i = 0; i < halves; ++i) {
                values = fma(weight[i] * value[0][i], value[1][i], values);
                slopes = fma(weight[i] * slope[0][i], slope[1][i], slopes);
            }
        }
    }
    return {reduce_add(values), reduce_add(slopes)};
}

} // namespace rhoflow::RHOFLOW_ISA
