// The explicit Runge-Kutta pair of Dormand and Prince (1980): fifth order, with an error estimate
// and an interpolant of the fourth. Its seventh stage is the velocity at the step's end.
#pragma once

#include "integrate/method.hpp"

namespace rhoflow {

template <class T> class DormandPrince final : public Method<T> {
  public:
    using typename Method<T>::Start;

    // Steps use only `stability_share` of the method's interval of stability.
    DormandPrince(Field<T>& field, double stability_share)
        : field_(field), reach_(stability_interval * stability_share) {}

    int error_power() const override { return 5; }
    double step_tolerance(double accuracy) const override { return tolerance_share * accuracy; }
    double longest_stable_step(double radius) const override { return reach_ / radius; }
    double work(double, double) const override { return 6 * field_.evaluation_work; }

    bool begin(const Start& start, PathStep<T>& step) override {
        // Stages 2 to 6 are stored in the step's own arrays. The chord then overwrites stage 2,
        // which `finish` does not need.
        Buffer<T>* stages[] = {&step.chord, &step.bends[0], &step.bends[1], &step.bends[2],
                               &step.error};
        const T* k[6] = {start.velocity.data()};
        for (int stage = 1; stage < 6; ++stage) {
            combine(start.y.data(), stage, a[stage - 1], step.length, k, step.end);
            field_.evaluate(step.end, *stages[stage - 1]);
            k[stage] = stages[stage - 1]->data();
        }
        combine<T>(nullptr, 6, a[5], step.length, k, step.chord);
        return true;
    }

    void finish(const Start& start, PathStep<T>& step) override {
        for_each_entry(step.chord, [h = T(step.length), chord = step.chord.data(),
                                    k1 = start.velocity.data(), b0 = step.bends[0].data(),
                                    b1 = step.bends[1].data(), b2 = step.bends[2].data(),
                                    error = step.error.data(),
                                    k7 = step.end_velocity.data()](Index i) {
            // The weights add up to 0, so differences from k_1 give the same sum with less
            // rounding.
            const T k3 = b0[i] - k1[i], k4 = b1[i] - k1[i], k5 = b2[i] - k1[i],
                    k6 = error[i] - k1[i], last = k7[i] - k1[i];
            const auto sum = [&](const double* w) {
                return h *
                       (T(w[0]) * k3 + T(w[1]) * k4 + T(w[2]) * k5 + T(w[3]) * k6 + T(w[4]) * last);
            };
            const T quartic = sum(quartic_weights);
            error[i] = sum(error_weights);
            b0[i] = h * k1[i] - chord[i];
            b1[i] = chord[i] - h * k7[i] - b0[i] + quartic;
            b2[i] = -quartic;
        });
    }

  private:
    static constexpr double stability_interval = 3.3; // on the negative real axis
    static constexpr double tolerance_share = 0.5;    // set by `make accuracy`

    // The Butcher tableau, for stages 2 to 6. Its last row holds the weights of the result.
    static constexpr double a[6][6] = {
        {1.0 / 5},
        {3.0 / 40, 9.0 / 40},
        {44.0 / 45, -56.0 / 15, 32.0 / 9},
        {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
        {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
        {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
    // The weights of stages 3 to 7 in the error estimate, and in the interpolant's quartic term.
    static constexpr double error_weights[5] = {-71.0 / 16695, 71.0 / 1920, -17253.0 / 339200,
                                                22.0 / 525, -1.0 / 40};
    static constexpr double quartic_weights[5] = {
        87487479700.0 / 32700410799, -10690763975.0 / 1880347072, 701980252875.0 / 199316789632,
        -1453857185.0 / 822651844, 69997945.0 / 29380423};

    Field<T>& field_;
    const double reach_; // the longest step, in units of 1 / (spectral radius)
};

} // namespace rhoflow
