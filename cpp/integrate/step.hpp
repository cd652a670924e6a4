// One step of a path from the state y. It is a polynomial in s, the share of the step's length that
// has passed:
//
//     y(s) = y + s (chord + (1 - s) (bend_0 + s (bend_1 + s bend_2))).
//
// The chord leads from the step's start to its end, and the bends give the departure from that
// line.
#pragma once

#include "parallel/buffer.hpp"

namespace rhoflow {

template <class T> struct PathStep {
    explicit PathStep(Index size)
        : chord(size), bends{Buffer<T>(size), Buffer<T>(size), Buffer<T>(size)}, error(size),
          end(size), end_velocity(size) {}

    // Writes y(s) for the step from y. Past s = corrected_from it adds a share of `correction`,
    // which grows linearly to the whole of it at s = kept_share.
    void interpolate(const Buffer<T>& y, double s, Buffer<T>& out) const {
        for_each_entry(y, [s = T(s), to = out.data(), from = y.data(), d = chord.data(),
                           b0 = bends[0].data(), b1 = bends[1].data(),
                           b2 = bends[2].data()](Index i) {
            to[i] = from[i] + s * (d[i] + (1 - s) * (b0[i] + s * (b1[i] + s * b2[i])));
        });
        if (s <= corrected_from || kept_share <= corrected_from) return;
        for_each_entry(y, [due = T((s - corrected_from) / (kept_share - corrected_from)),
                           to = out.data(),
                           change = correction.data()](Index i) { to[i] += due * change[i]; });
    }

    double length = 0; // in time
    Buffer<T> chord, bends[3];
    Buffer<T> error;             // an estimate of the step's local error
    Buffer<T> end, end_velocity; // the state at the step's end, and the field there
    Buffer<T> lifted_end; // an implicit step's lifted unknowns at its end; see `Linearisation`

    // Events may end the step early, at s = kept_share. The events between s = corrected_from and
    // that point move the step's end off the polynomial, by the vector `correction`.
    double kept_share = 1, corrected_from = 1;
    Buffer<T> correction;
};

} // namespace rhoflow
