// One step of a path, as a polynomial in the share s of its length that has passed:
//
//     y(s) = y + s (chord + (1 - s) (bend_0 + s (bend_1 + s bend_2))).
#pragma once

#include "parallel/buffer.hpp"

namespace rhoflow {

template <class T> struct PathStep {
    explicit PathStep(Index size)
        : chord(size), bends{Buffer<T>(size), Buffer<T>(size), Buffer<T>(size)}, error(size),
          end(size), end_velocity(size) {}

    // Writes y(s) for the step from y, with the share of `correction` that is due by then.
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

    double length = 0;
    Buffer<T> chord, bends[3];
    Buffer<T> error; // an estimate of the step's own
    Buffer<T> end, end_velocity;
    Buffer<T> lifted_end; // of an implicit step; see Linearisation

    // Events may end the step at s = kept_share. Those between s = corrected_from and there move
    // its end off the polynomial by `correction`.
    double kept_share = 1, corrected_from = 1;
    Buffer<T> correction;
};

} // namespace rhoflow
