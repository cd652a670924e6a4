// Gaussian expectations of any activation, by Gauss-Legendre quadrature.
//
// The range of a standard normal G is cut into intervals that end at the activation's knots. So a
// kink costs no accuracy, and neither does a standard deviation so large that the activation looks
// kinked.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

using Doubles = Vector<double>;

// Sixteen nodes integrate a Gaussian to rounding over this many standard deviations.
inline constexpr double widest_interval = 4.5;

RHOFLOW_INLINE Doubles normal_density(Doubles g) {
    return 0.39894228040143267794 * exp_minus(0.5 * g * g);
}

// At each node of one interval: G, the weight times the normal density, and sigma and its slope.
struct Interval {
    Both<Doubles> g[gauss_nodes], weight[gauss_nodes], value[gauss_nodes], slope[gauss_nodes];
};

// Replaces `count` pre-activations by the values of sigma, and writes their slopes.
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

// Calls body(interval) for the intervals that make up E sigma(mean + std_dev G), none wider than
// `width`. Their ends differ from lane to lane.
template <class Body>
void for_each_interval(const Quadrature& rule, Both<Doubles> mean, Both<Doubles> std_dev,
                       double width, Body body) {
    const Doubles reach(rule.reach), least(1e-150); // the second keeps the inverse finite
    const Both<Doubles> inverse{1.0 / max(std_dev[0], least), 1.0 / max(std_dev[1], least)};
    Both<Doubles> left{-reach, -reach}, right;
    Interval interval;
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
                    interval.g[node][i] = g;
                    interval.weight[node][i] = step * rule.weights[node] * normal_density(g);
                    interval.value[node][i] = fma(std_dev[i], g, mean[i]);
                }
            }
            activate_nodes(rule, gauss_nodes, interval.value, interval.slope);
            body(interval);
        }
    }
}

// For a block of standard deviations s, writes the orthonormal Hermite coefficients of sigma(s G)
// and of sigma'(s G). The tail is the root of the larger share of their mean squares that those
// leave out.
inline void hermite_block(const Quadrature& rule, const double* roots, const double* std_devs,
                          double* coefficients, double* tails) {
    constexpr Index at_once = wide_pass_rows;
    auto* sums = reinterpret_cast<Both<Doubles>*>(coefficients);
    const Both<Doubles> none{zero<double>(), zero<double>()};
    for (Index k = 0; k < 2 * (rule.degree + 1); ++k) sums[k] = none;
    Both<Doubles> squares[2] = {none, none};

    // He_k oscillates at the frequency sqrt(k), so higher degrees need narrower intervals.
    const double width = 16 / (__builtin_sqrt(double(rule.degree)) + 4);
    for_each_interval(rule, none, load_row(std_devs), width, [&](const Interval& interval) {
        for (int i = 0; i < halves; ++i)
            for (Index first = 0; first < gauss_nodes; first += at_once) {
                // These hold a node's weight times the polynomials of degrees k and k - 1.
                Doubles now[at_once], before[at_once];
                for (Index j = 0, node = first; j < at_once; ++j, ++node) {
                    now[j] = interval.weight[node][i], before[j] = zero<double>();
                    squares[0][i] += now[j] * interval.value[node][i] * interval.value[node][i];
                    squares[1][i] += now[j] * interval.slope[node][i] * interval.slope[node][i];
                }
                for (Index k = 0; k <= rule.degree; ++k) {
                    Doubles value = sums[2 * k][i], slope = sums[2 * k + 1][i];
                    const Doubles ratio(roots[2 * k]), inverse(roots[2 * k + 1]);
                    RHOFLOW_UNROLL
                    for (Index j = 0; j < at_once; ++j) {
                        value = fma(now[j], interval.value[first + j][i], value);
                        slope = fma(now[j], interval.slope[first + j][i], slope);
                        const Doubles next =
                            fms(interval.g[first + j][i] * inverse, now[j], ratio * before[j]);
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

// Returns where the interval that begins at g must end, for the integrand sigma(first G) times
// sigma(second G + blur G'), averaged over another normal G'.
inline double interval_end(const Quadrature& rule, double g, double first, double second,
                           double blur) {
    double end = g + widest_interval < rule.reach ? g + widest_interval : rule.reach;
    // A knot that is sharper than `sharpness` blurs becomes a feature as wide as the blur. That
    // reaches
    // `extent` widths to either side, and is crossed in intervals of `stride` widths.
    constexpr double sharpness = 4, extent = 8, stride = 4;
    const auto stop_at = [&](double edge) { end = edge > g && edge < end ? edge : end; };
    for (Index knot = 0; knot < rule.knot_count; ++knot) {
        stop_at(rule.knots[knot] / first);
        const double centre = rule.knots[knot] / second,
                     width = rule.knot_scales[knot] < sharpness * blur ? blur / second : 0;
        stop_at(centre - extent * width);
        if (g >= centre - extent * width && g < centre + extent * width)
            stop_at(g + stride * width);
    }
    return end;
}

struct PairMeans {
    double values, slopes;
};

// Returns E[sigma(u) sigma(v)] and E[sigma'(u) sigma'(v)], for centred normals with the standard
// deviations s and t whose correlation is `cosine`. Given u, v is normal with the standard
// deviation t * sine, so this is an integral over v within one over u.
inline PairMeans pair_means(const Quadrature& rule, double s, double t, double cosine,
                            double sine) {
    constexpr Index L = lanes<double>;
    const double first = cosine < 0 ? -s : s, second = t * __builtin_fabs(cosine), blur = t * sine;
    Doubles values = zero<double>(), slopes = zero<double>();
    for (double left = -rule.reach, right; left < rule.reach; left = right) {
        right = interval_end(rule, left, first, second, blur);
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
                const Both<Doubles> mean = value[1], std_dev{Doubles(blur), Doubles(blur)};
                value[1] = slope[1] = {zero<double>(), zero<double>()};
                for_each_interval(
                    rule, mean, std_dev, widest_interval, [&](const Interval& interval) {
                        for (Index j = 0; j < gauss_nodes; ++j)
                            for (int i = 0; i < halves; ++i) {
                                value[1][i] =
                                    fma(interval.weight[j][i], interval.value[j][i], value[1][i]);
                                slope[1][i] =
                                    fma(interval.weight[j][i], interval.slope[j][i], slope[1][i]);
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
