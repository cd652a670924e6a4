// The Runge-Kutta-Chebyshev method of the second order (Sommeijer, Shampine and Verwer, 1998). With
// s stages it is stable for steps up to 0.65 s^2 over the spectral radius, when the spectrum is
// real, as a gradient flow's is.
//
// The stages are kept as increments d_j = Y_j - y, which round far less than Y_j would:
//
//     d_0 = 0,  d_1 = h b_1 w1 F(y),
//     d_j = mu_j d_(j-1) + nu_j d_(j-2) + h mu'_j (F(Y_(j-1)) - a_(j-1) F(y)),
//
// with mu_j = 2 w0 b_j / b_(j-1), nu_j = -b_j / b_(j-2), mu'_j = 2 w1 b_j / b_(j-1),
// a_j = 1 - b_j T_j, b_j = T_j'' / T_j'^2 and w1 = T_s' / T_s''. The Chebyshev polynomials T_j are
// taken at w0 = 1 + damping / s^2.
#pragma once

#include <cmath>

#include "integrate/method.hpp"

namespace rhoflow {

// The coefficients of the recurrence above, generated one stage at a time.
class ChebyshevStages {
  public:
    // d_j = latest d_(j-1) + older d_(j-2) + h (velocity F(Y_(j-1)) + first_velocity F(y))
    struct Weights {
        double latest, older, velocity, first_velocity;
    };

    // The longest stable step with this many stages, in units of 1 / (spectral radius).
    static double reach(double stages) { return (stages * stages - 1) / squares_per_reach; }
    // The fewest stages that have this reach.
    static double needed_for(double reach) {
        return std::max(2.0, std::ceil(std::sqrt(1 + squares_per_reach * reach)));
    }

    explicit ChebyshevStages(Index stages) : polynomial_(1 + damping / double(stages * stages)) {
        Polynomial last = polynomial_;
        for (Index j = 1; j < stages; ++j) last.raise();
        w1_ = last.slope[0] / last.curvature[0];
        b_before_ = b_ = 1 / (4 * polynomial_.w * polynomial_.w);
    }

    // The weight of the first stage, d_1 / (h F(y)).
    double first() const { return b_ * w1_; }

    // Returns the weights of stage 2 on the first call, of stage 3 on the second, and so on.
    Weights next() {
        const double a = 1 - b_ * polynomial_.value[0];
        polynomial_.raise();
        const double b = polynomial_.curvature[0] / (polynomial_.slope[0] * polynomial_.slope[0]),
                     gain = 2 * w1_ * b / b_;
        const Weights weights{2 * polynomial_.w * b / b_, -b / b_before_, gain, -gain * a};
        b_before_ = std::exchange(b_, b);
        return weights;
    }

  private:
    static constexpr double damping = 2.0 / 13, squares_per_reach = 1.54;

    // T_j and T_(j-1) at w, with their first two derivatives. It starts at j = 1, and `raise` adds
    // 1 to j by the three-term recurrence.
    struct Polynomial {
        explicit Polynomial(double w) : w(w), value{w, 1}, slope{1, 0}, curvature{0, 0} {}

        void raise() {
            curvature[1] =
                std::exchange(curvature[0], 2 * w * curvature[0] - curvature[1] + 4 * slope[0]);
            slope[1] = std::exchange(slope[0], 2 * w * slope[0] - slope[1] + 2 * value[0]);
            value[1] = std::exchange(value[0], 2 * w * value[0] - value[1]);
        }

        double w, value[2], slope[2], curvature[2];
    };

    Polynomial polynomial_;
    double w1_, b_, b_before_;
};

template <class T> class Chebyshev final : public Method<T> {
  public:
    using typename Method<T>::Start;

    // `accuracy` is the global error aimed for. `jumps` says that the field is discontinuous, and
    // that the steps go over its jumps without events.
    Chebyshev(Field<T>& field, double accuracy, bool jumps) : field_(field), jumps_(jumps) {
        // Rounding errors grow as the square of the number of stages.
        const double headroom = step_tolerance(accuracy) / field.precision;
        most_stages_ = std::clamp(4 * std::sqrt(headroom), lowest_stage_limit, highest_stage_limit);
    }

    int error_power() const override { return 3; }
    // On a smooth field, the global error is proportional to the local error to the power 2/3. Over
    // jumps, both are proportional to the step's length.
    double step_tolerance(double accuracy) const override {
        if (jumps_) return tolerance_share_over_jumps * accuracy;
        return tolerance_share * accuracy * std::sqrt(accuracy);
    }
    double longest_stable_step(double radius) const override {
        return ChebyshevStages::reach(most_stages_) / radius;
    }
    double work(double length, double radius) const override {
        return ChebyshevStages::needed_for(length * radius) * field_.evaluation_work;
    }

    bool begin(const Start& start, PathStep<T>& step) override {
        const auto count = Index(ChebyshevStages::needed_for(step.length * start.radius));
        ChebyshevStages stages(count);
        Buffer<T>&increment = step.chord, &older_increment = step.error;
        const T *y = start.y.data(), *first = start.velocity.data(),
                *velocity = step.end_velocity.data();
        T* stage = step.end.data();
        for_each_entry(increment, [=, size = T(step.length * stages.first()), d = increment.data(),
                                   older = older_increment.data()](Index i) {
            older[i] = 0;
            stage[i] = y[i] + (d[i] = size * first[i]);
        });
        for (Index j = 2; j <= count; ++j) {
            field_.evaluate(step.end, step.end_velocity);
            const ChebyshevStages::Weights weights = stages.next();
            std::swap(increment, older_increment);
            for_each_entry(increment, [=, mu = T(weights.latest), nu = T(weights.older),
                                       gain = T(step.length * weights.velocity),
                                       first_gain = T(step.length * weights.first_velocity),
                                       d = increment.data(),
                                       latest = older_increment.data()](Index i) {
                d[i] = mu * latest[i] + nu * d[i] + (gain * velocity[i] + first_gain * first[i]);
                stage[i] = y[i] + d[i];
            });
        }
        return true;
    }

    // The interpolant is Hermite's cubic. The error is 4/5 of the difference from the trapezoidal
    // rule.
    void finish(const Start& start, PathStep<T>& step) override {
        for_each_entry(step.chord, [h = T(step.length), chord = step.chord.data(),
                                    error = step.error.data(), before = start.velocity.data(),
                                    after = step.end_velocity.data(), b0 = step.bends[0].data(),
                                    b1 = step.bends[1].data(), b2 = step.bends[2].data()](Index i) {
            b0[i] = h * before[i] - chord[i];
            b1[i] = chord[i] - h * after[i] - b0[i];
            b2[i] = 0;
            error[i] = T(-0.4) * b1[i];
        });
    }

  private:
    // These two were set by the errors that `make accuracy` measures.
    static constexpr double tolerance_share = 2, tolerance_share_over_jumps = 0.3;
    // The range within which rounding sets the limit on the number of stages.
    static constexpr double lowest_stage_limit = 16, highest_stage_limit = 2000;

    Field<T>& field_;
    const bool jumps_;
    double most_stages_;
};

} // namespace rhoflow
