// Chooses the method that gets furthest for its work.
//
// Only the method in use knows how long its steps can be. So now and then another is tried, on a
// step just long enough to make it the cheaper one, and it takes over if that step is accepted.
// A failed trial is paid for by the work done since the last, which keeps trials a small share.
#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "integrate/method.hpp"

namespace rhoflow {

// From the least stable to the most. Any but one may be null.
enum MethodNumber { dormand_prince, chebyshev, rosenbrock, method_count };
template <class T> using Methods = std::array<std::unique_ptr<Method<T>>, method_count>;

struct MethodPolicy {
    struct Trial {
        int method;
        double length;
    };

    // A method must promise this share of the present cost, or switching would never end.
    static constexpr double worthwhile_cost = 0.75;
    // A trial waits for this multiple of its own work, which doubles each time that it fails.
    static constexpr double least_wait = 2, most_wait = 32;
    // Below this product of step and spectral radius, unlimited stability seldom has anything to
    // offer, so its trial waits the longest.
    static constexpr double least_stiffness = 0.5;
    // So does a step of this much work, whose matrices take hundreds of megabytes.
    static constexpr double large_work = 1e8;

    // The method in use is about to try a step of this length. `overhead` is the work that each
    // step needs besides its method's.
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
            // Work is concave in the length, so this iteration rises to where the rates are equal.
            double needed = 0, work = 0;
            for (double before = -1; needed > 1.01 * before && needed <= longest;) {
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

    void note_trial(int method, bool succeeded) {
        credit[method] = 0;
        if (!succeeded) {
            wait[method] = std::min(2 * wait[method], most_wait);
            return;
        }
        credit[current] = 0, wait[method] = least_wait;
        current = method;
    }

    // An accepted step, of which events left this share.
    void note_step(double work, double share) {
        for (double& earned : credit) earned += work;
        kept_share += (share - kept_share) / 4;
    }

    int current = 0;
    double kept_share = 1; // a running mean
    std::array<double, method_count> credit{}, wait{least_wait, least_wait, least_wait};
};

} // namespace rhoflow
