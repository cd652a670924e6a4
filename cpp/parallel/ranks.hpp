// `Ranks`, the MPI processes over which one network's particles are divided.
//
// The ranks communicate only by sums. The host program carries those out, so the core needs no MPI.
#pragma once

#include <cmath>
#include <exception>
#include <functional>

#include "parallel/team.hpp"

namespace rhoflow {

// Every rank must make the same calls to `sum`, in the same order and with the same counts.
class Ranks {
  public:
    // The host's all-reduce. It replaces each of the `count` numbers by its sum over the ranks,
    // with the same bits on all of them. It may throw.
    using Add = std::function<void(double* values, Index count)>;

    // This rank holds the particles from number `first` on, of a network that has `width` in all.
    Ranks(Index first, Index width, Add add)
        : first_particle(first), total_width(width), add_(std::move(add)) {}

    // Returns the sum of `value` over the ranks. It must be called outside any parallel region.
    double sum(double value) const {
        add_(&value, 1);
        return value;
    }

    // Replaces `count` values by their sums over the ranks, from within a parallel region. Every
    // member of the team must call it, each with its own copy of the same values. Only the thread
    // that began the region calls the host. A region must not throw, so if the host fails, this and
    // all later sums are NaN until `rethrow` is called.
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

    // Throws what the host threw during a parallel region, if anything. Call it after the region.
    void rethrow() {
        if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    }

    const Index first_particle; // the number of this rank's first particle in the whole network
    const Index total_width;    // the number of particles on all the ranks together

  private:
    const Add add_;
    std::vector<double> sums_;
    std::exception_ptr failure_;
};

} // namespace rhoflow
