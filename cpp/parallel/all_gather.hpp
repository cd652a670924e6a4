// An all-gather between threads: each member of a team gets the few numbers that the others hold.
//
// Batch-1 SGD does this at every step, and a cache line takes 50 to 150 ns to cross between cores.
// A barrier followed by a read would pay that twice. So each cache line carries, beside its
// numbers, the count of the round in which they were written, and a reader waits on that count.
#pragma once

#include "parallel/team.hpp"

namespace rhoflow {

template <class T> class AllGather {
  public:
    // The numbers come in `pieces` pieces of `piece_size` each. A member owns the pieces that
    // `Team::share` gives it.
    AllGather(int members, Index pieces, Index piece_size)
        : pieces_(pieces), piece_size_(piece_size),
          lines_each_(ceil_divide(pieces * piece_size, per_line)),
          lines_(members > 1 ? members * slots * lines_each_ : 0) {}

    // One member's access to the exchange. Each member makes its own, inside the parallel region.
    class Port {
      public:
        Port(AllGather& shared, Team& team) : shared_(shared), team_(team) {
            if (team.size() == 1) return;
            for (int member = 0; member <= team.size(); ++member)
                starts_.push_back(piece_of(shared.pieces_, team.size(), member).begin *
                                  shared.piece_size_);
        }

        // `values` has room for all the pieces, and holds this member's. On return it holds the
        // others' too. Every member of a team of two or more must call this equally often.
        void exchange(T* values) {
            ++round_;
            for_each_line(team_.member(), values, [&](Line& line, T* part, Index count) {
                for (Index i = 0; i < count; ++i) line.values[i] = part[i];
                line.round.store(round_, std::memory_order_release);
            });
            for (int member = 0; member < team_.size(); ++member) {
                if (member == team_.member()) continue;
                for_each_line(member, values, [&](Line& line, T* part, Index count) {
                    team_.wait_for(line.round, round_);
                    for (Index i = 0; i < count; ++i) part[i] = line.values[i];
                });
            }
        }

      private:
        // Calls body(line, the part of `values` that it carries, that part's length) for each cache
        // line that the given member writes in the current round.
        template <class Body> void for_each_line(int member, T* values, Body body) {
            Line* line = &shared_.lines_[(member * slots + round_ % slots) * shared_.lines_each_];
            for (Index at = starts_[member]; at < starts_[member + 1]; at += per_line)
                body(*line++, values + at, std::min(per_line, starts_[member + 1] - at));
        }

        AllGather& shared_;
        Team& team_;
        std::vector<Index> starts_; // where each member's numbers begin, and then their end
        std::uint64_t round_ = 0;
    };

  private:
    static constexpr Index per_line = (machine::cache_line - sizeof(std::uint64_t)) / sizeof(T);
    // Rounds alternate between two sets of lines, since no member is ever more than a round ahead.
    static constexpr Index slots = 2;
    struct alignas(machine::line_pair) Line {
        std::atomic<std::uint64_t> round{0};
        T values[per_line];
    };

    Index pieces_, piece_size_, lines_each_;
    std::vector<Line> lines_; // [member][slot][line]
};

} // namespace rhoflow
