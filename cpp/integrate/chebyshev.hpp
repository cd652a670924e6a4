// Runge-Kutta-Chebyshev methods (Sommeijer, Shampine and Verwer, 1998). With s stages they are
// stable for steps up to 1.93 s^2 (first order) or 0.65 s^2 (second order) over the spectral
// radius, when the spectrum is real, as a gradient flow's is. One stage of the first order is
// Euler's method.
//
// The stages are kept as increments d_j = Y_j - y, which round far less than Y_j would:
//
//     d_0 = 0,  d_1 = h b_1 w1 F(y),
//     d_j = mu_j d_(j-1) + nu_j d_(j-2) + h mu'_j (F(Y_(j-1)) - a_(j-1) F(y)),
//
// with mu_j = 2 w0 b_j / b_(j-1), nu_j = -b_j / b_(j-2), mu'_j = 2 w1 b_j / b_(j-1) and
// a_j = 1 - b_j T_j. The Chebyshev polynomials T_j are taken at w0 = 1 + damping / s^2.
// First order: b_j = 1 / T_j, w1 = T_s / T_s'. Second order: b_j = T_j'' / T_j'^2, w1 = T_s' /
// T_s''.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "simd/kernels.hpp"

namespace rhoflow {

class Chebyshev {
  public:
    // d_j = latest d_(j-1) + older d_(j-2) + h (velocity F(Y_(j-1)) + first_velocity F(y))
    struct Stage {
        double latest, older, velocity, first_velocity;
    };

    // The longest stable step, in units of 1 / (spectral radius), and the inverse of that.
    static double reach(int order, double stages) {
        return order == 1 ? 1.7 * stages * stages : (stages * stages - 1) / 1.54;
    }
    static Index stages_for(int order, double reach) {
        const double squared = order == 1 ? reach / 1.7 : 1 + 1.54 * reach;
        return std::max<Index>(order, Index(std::ceil(std::sqrt(squared))));
    }

    // The first order gets more damping than usual, since kinks keep stirring the stiff modes.
    Chebyshev(int order, Index stages)
        : order_(order), now_(1 + (order == 1 ? 0.2 : 2.0 / 13) / double(stages * stages)) {
        Polynomial last = now_;
        for (Index j = 1; j < stages; ++j) last.raise();
        w1_ = order == 1 ? last.value[0] / last.slope[0] : last.slope[0] / last.bend[0];
        b_ = order == 1 ? 1 / now_.w : 1 / (4 * now_.w * now_.w);
        b_before_ = order == 1 ? 1 : b_;
    }

    // d_1 / (h F(y))
    double first() const { return b_ * w1_; }

    // Stages 2, 3, ... in turn.
    Stage next() {
        const double a = 1 - b_ * now_.value[0];
        now_.raise();
        const double b =
            order_ == 1 ? 1 / now_.value[0] : now_.bend[0] / (now_.slope[0] * now_.slope[0]);
        const double gain = 2 * w1_ * b / b_;
        const Stage stage{2 * now_.w * b / b_, -b / b_before_, gain, -gain * a};
        b_before_ = std::exchange(b_, b);
        return stage;
    }

  private:
    // T_j and T_(j-1) at w, with their first two derivatives, from j = 1 on.
    struct Polynomial {
        explicit Polynomial(double w) : w(w), value{w, 1}, slope{1, 0}, bend{0, 0} {}

        void raise() {
            bend[1] = std::exchange(bend[0], 2 * w * bend[0] - bend[1] + 4 * slope[0]);
            slope[1] = std::exchange(slope[0], 2 * w * slope[0] - slope[1] + 2 * value[0]);
            value[1] = std::exchange(value[0], 2 * w * value[0] - value[1]);
        }

        double w, value[2], slope[2], bend[2];
    };

    int order_;
    Polynomial now_;
    double w1_, b_, b_before_;
};

} // namespace rhoflow
