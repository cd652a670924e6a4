// The processes that share one network. They meet only in sums, which the host carries out.
#pragma once

#include <cmath>
#include <exception>
#include <functional>

#include "parallel/team.hpp"

namespace rhoflow {

class Ranks {
  public:
    // Replaces each number by its sum over the ranks, with the same bits on all of them.
    using Add = std::function<void(double* values, Index count)>;

    Ranks(Index first, Index width, Add add)
        : first_particle(first), total_width(width), add_(std::move(add)) {}

    double sum(double value) const {
        add_(&value, 1);
        return value;
    }

    // Within a parallel region, where every member holds the same values. Only the thread that
    // began the region calls the host. If that fails the sums are NaN, until `rethrow`.
    template <class T> void sum(Team& team, T* values, Index count) {
        if (team.member() == 0) {
            try {
                sums_.assign(values, values + count);
                if (!failure_) add_(sums_.data(), count);
            } catch (...) {
                failure_ = std::current_exception();
            }
        }
        team.barrier();
        for (Index i = 0; i < count; ++i) values[i] = failure_ ? NAN : T(sums_[i]);
        team.barrier();
    }

    void rethrow() {
        if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    }

    const Index first_particle; // this rank's first particle, in the whole network
    const Index total_width;    // of the whole network

  private:
    const Add add_;
    std::vector<double> sums_;
    std::exception_ptr failure_;
};

} // namespace rhoflow
