// A pre-activation's distance from a kink over one step, and where it first falls below zero.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

namespace rhoflow {

struct Quartic {
    std::array<double, 5> powers; // the coefficients of 1, s, ..., s^4

    // From the form in integrate/step.hpp.
    static Quartic of_step(double start, double chord, double bend0, double bend1, double bend2) {
        return {{start, chord + bend0, bend1 - bend0, bend2 - bend1, -bend2}};
    }

    double operator()(double s) const {
        return powers[0] + s * (powers[1] + s * (powers[2] + s * (powers[3] + s * powers[4])));
    }
    double slope(double s) const {
        return powers[1] + s * (2 * powers[2] + s * (3 * powers[3] + s * 4 * powers[4]));
    }

    // On [0, 1], for a polynomial that does not begin below zero.
    std::optional<double> first_root() const {
        const auto [p0, p1, p2, p3, p4] = powers;
        return root_within({p0, p0 + p1 / 4, p0 + p1 / 2 + p2 / 6, p0 + 0.75 * p1 + p2 / 2 + p3 / 4,
                            p0 + p1 + p2 + p3 + p4},
                           0, 1);
    }

  private:
    // The polynomial lies within the range of its Bernstein coefficients on an interval, and falls
    // throughout if they do.
    std::optional<double> root_within(std::array<double, 5> bernstein, double from,
                                      double to) const {
        constexpr double shortest = 0x1p-40;
        if (!(std::ranges::min(bernstein) < 0)) return std::nullopt;
        if (std::ranges::is_sorted(bernstein, std::greater{})) return falling_root(from, to);
        if (to - from < shortest) return bernstein[4] < 0 ? std::optional(from) : std::nullopt;
        std::array<double, 5> first_half; // by de Casteljau's rule, which leaves the second half
        for (int level = 0; level < 5; ++level) {
            first_half[level] = bernstein[0];
            for (int i = 0; i + level < 4; ++i)
                bernstein[i] = (bernstein[i] + bernstein[i + 1]) / 2;
        }
        const double middle = (from + to) / 2;
        const auto early = root_within(first_half, from, middle);
        return early ? early : root_within(bernstein, middle, to);
    }

    // Newton's method, kept within the bracket.
    double falling_root(double from, double to) const {
        double s = from;
        for (int iteration = 0; iteration < 60; ++iteration) {
            const double value = (*this)(s);
            if (value == 0) break;
            (value > 0 ? from : to) = s;
            const double next = s - value / slope(s), before = s;
            s = from <= next && next <= to ? next : (from + to) / 2;
            if (std::abs(s - before) <= 1e-9 * s) break; // the error is the square of that
        }
        return s;
    }
};

} // namespace rhoflow
