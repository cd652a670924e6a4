// A polynomial of degree 4 in s, and its first root in [0, 1]. Over one step, a pre-activation's
// distance from a kink is such a polynomial.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

namespace rhoflow {

struct Quartic {
    std::array<double, 5> powers; // the coefficients of 1, s, ..., s^4

    // Converts from the form of a step's interpolant in integrate/step.hpp.
    static Quartic of_step(double start, double chord, double bend0, double bend1, double bend2) {
        return {{start, chord + bend0, bend1 - bend0, bend2 - bend1, -bend2}};
    }

    double operator()(double s) const {
        return powers[0] + s * (powers[1] + s * (powers[2] + s * (powers[3] + s * powers[4])));
    }
    double slope(double s) const {
        return powers[1] + s * (2 * powers[2] + s * (3 * powers[3] + s * 4 * powers[4]));
    }

    // Returns the first s in [0, 1] at which the polynomial falls below zero, if there is one. The
    // polynomial must not be negative at s = 0.
    std::optional<double> first_root() const {
        const auto [p0, p1, p2, p3, p4] = powers;
        return root_within({p0, p0 + p1 / 4, p0 + p1 / 2 + p2 / 6, p0 + 0.75 * p1 + p2 / 2 + p3 / 4,
                            p0 + p1 + p2 + p3 + p4},
                           0, 1);
    }

  private:
    // Searches [from, to] by bisection, given the polynomial's Bernstein coefficients there. The
    // polynomial lies within the range of those coefficients, and decreases throughout if they do.
    std::optional<double> root_within(std::array<double, 5> bernstein, double from,
                                      double to) const {
        constexpr double shortest = 0x1p-40; // an interval this short is not split again
        if (!(std::ranges::min(bernstein) < 0)) return std::nullopt;
        if (std::ranges::is_sorted(bernstein, std::greater{})) return falling_root(from, to);
        if (to - from < shortest) return bernstein[4] < 0 ? std::optional(from) : std::nullopt;
        // De Casteljau's rule gives the first half's coefficients, and leaves the second half's in
        // `bernstein`.
        std::array<double, 5> first_half;
        for (int level = 0; level < 5; ++level) {
            first_half[level] = bernstein[0];
            for (int i = 0; i + level < 4; ++i)
                bernstein[i] = (bernstein[i] + bernstein[i + 1]) / 2;
        }
        const double middle = (from + to) / 2;
        const auto early = root_within(first_half, from, middle);
        return early ? early : root_within(bernstein, middle, to);
    }

    // Finds the root by Newton's method, and bisects whenever that would leave the bracket.
    double falling_root(double from, double to) const {
        constexpr int most_iterations = 60;
        // After a relative change this small, the error is about its square, which is rounding.
        constexpr double converged = 1e-9;
        double s = from;
        for (int iteration = 0; iteration < most_iterations; ++iteration) {
            const double value = (*this)(s);
            if (value == 0) break;
            if (value > 0) {
                from = s;
            } else {
                to = s;
            }
            const double next = s - value / slope(s), before = s;
            s = from <= next && next <= to ? next : (from + to) / 2;
            if (std::abs(s - before) <= converged * s) break;
        }
        return s;
    }
};

} // namespace rhoflow
