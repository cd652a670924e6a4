// The policy that chooses the integration method which covers the most time for its work.
//
// The length of step that a method can take is known only for the method in use. So now and then
// another is tried, on a step just long enough to make it the cheaper one, and it takes over if
// that step is accepted. Each trial waits until several times its own work has been done since the
// last, which keeps failed trials a small share of the cost.
#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "integrate/method.hpp"

namespace rhoflow {

// The methods, from the least stable to the most.
enum MethodNumber { dormand_prince, chebyshev, rosenbrock, method_count };
// A path's methods by number. One that is not allowed is null, and at least one is allowed.
template <class T> using Methods = std::array<std::unique_ptr<Method<T>>, method_count>;

struct MethodPolicy {
    struct Trial {
        int method; // a `MethodNumber`
        double length;
    };

    // A method must promise to cut the cost to this share, or the policy would switch back and
    // forth.
    static constexpr double worthwhile_cost = 0.75;
    // A trial waits for a multiple of its own work. The multiple doubles each time that it fails.
    static constexpr double least_wait = 2, most_wait = 32;
    // When the step times the spectral radius is below this, an implicit method seldom helps, so
    // its trial waits for the largest multiple.
    static constexpr double least_stiffness = 0.5;
    // So does the trial of an implicit step of this much work, whose matrices take hundreds of
    // megabytes.
    static constexpr double large_work = 1e8;
    // The search for a trial's length stops once an iteration lengthens it by less than this
    // factor.
    static constexpr double least_search_growth = 1.01;
    // `kept_share` is a running mean over about this many steps.
    static constexpr double averaged_steps = 4;

    // Returns the trial to make, if one is due, in place of a step of this length by the current
    // method. `radius` is the Jacobian's spectral radius, and `overhead` is the work that each step
    // needs besides its method's.
    template <class T>
    std::optional<Trial> trial(const Methods<T>& methods, double length, double radius,
                               double overhead) const {
        const double progress = length * kept_share;
        const double work_rate =
            worthwhile_cost * (methods[current]->work(length, radius) + overhead) / progress;
        for (int other = 0; other < method_count; ++other) {
            if (other == current || !methods[other]) continue;
            const Method<T>& method = *methods[other];
            const double longest = method.longest_stable_step(radius);
            // Work is concave in the length, so this iteration rises to the length at which the
            // other method's work per unit of time equals `work_rate`.
            double needed = 0, work = 0;
            for (double before = -1; needed > least_search_growth * before && needed <= longest;) {
                work = method.work(needed, radius) + overhead;
                before = std::exchange(needed, work / work_rate);
            }
            const bool last_resort =
                std::isinf(longest) && (progress * radius < least_stiffness || work > large_work);
            const double awaited = (last_resort ? most_wait : wait[other]) * work;
            if (needed <= longest && credit[other] >= awaited) return Trial{other, needed};
        }
        return std::nullopt;
    }

    // Records the outcome of a trial. After a success, its method becomes the current one.
    void note_trial(int method, bool succeeded) {
        credit[method] = 0;
        if (!succeeded) {
            wait[method] = std::min(2 * wait[method], most_wait);
            return;
        }
        credit[current] = 0, wait[method] = least_wait;
        current = method;
    }

    // Records an accepted step that took this work, and of whose length events kept this share.
    void note_step(double work, double share) {
        for (double& earned : credit) earned += work;
        kept_share += (share - kept_share) / averaged_steps;
    }

    int current = 0;       // the `MethodNumber` in use
    double kept_share = 1; // the running mean of the share of a step that events keep
    // For each method: the work done since it was last tried or used, and the multiple of a trial's
    // work that this must reach before the next trial.
    std::array<double, method_count> credit{}, wait{least_wait, least_wait, least_wait};
};

} // namespace rhoflow
