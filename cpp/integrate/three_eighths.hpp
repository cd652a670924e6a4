// Kutta's 3/8 rule, of the fourth order. The velocity at the step's end, which the next step needs
// anyway, gives a third-order result to compare with:
//
//     Y_2 = y + h k_1 / 3,  Y_3 = y + h (k_2 - k_1 / 3),  Y_4 = y + h (k_1 - k_2 + k_3),
//     d = h (k_1 + 3 k_2 + 3 k_3 + k_4) / 8,  error = h (k_1 - 3 k_2 + 3 k_3 + 3 k_4 - 4 k_5) / 24.
#pragma once

#include "integrate/field.hpp"

namespace rhoflow {

struct ThreeEighths {
    static constexpr Index stages = 4;
    static constexpr double reach = 2.78; // the longest stable step, times the spectral radius

    // Leaves d in `increment`, y + d in `stage`, and all of the error but k_5's term in `error`.
    template <class T>
    static void take(Field<T>& field, double step, const Buffer<T>& y, const Buffer<T>& first,
                     Buffer<T>& stage, Buffer<T>& velocity, Buffer<T>& increment,
                     Buffer<T>& error) {
        const T *start = y.data(), *k1 = first.data(), *k = velocity.data(), h = T(step);
        T *at = stage.data(), *d = increment.data(), *e = error.data();
        for_each_entry(y, [=](Index i) { at[i] = start[i] + h * T(1.0 / 3) * k1[i]; });
        field.evaluate(stage, velocity);
        for_each_entry(
            y, [=](Index i) { at[i] = start[i] + h * ((d[i] = k[i]) - T(1.0 / 3) * k1[i]); });
        field.evaluate(stage, velocity);
        for_each_entry(y, [=](Index i) {
            at[i] = start[i] + h * (k1[i] + (k[i] - d[i]));
            e[i] = k1[i] + 3 * (k[i] - d[i]), d[i] = k1[i] + 3 * (k[i] + d[i]);
        });
        field.evaluate(stage, velocity);
        for_each_entry(y, [=](Index i) {
            at[i] = start[i] + (d[i] = h / 8 * (d[i] + k[i]));
            e[i] += 3 * k[i];
        });
    }

    template <class T>
    static void finish_error(double step, const Buffer<T>& last, Buffer<T>& error) {
        for_each_entry(error, [weight = T(step / 24), e = error.data(), k5 = last.data()](Index i) {
            e[i] = weight * (e[i] - 4 * k5[i]);
        });
    }
};

} // namespace rhoflow
