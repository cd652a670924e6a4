// Gives each member of a team the few numbers that the others hold.
//
// Batch-1 SGD does this at every step, and a cache line takes 50 to 150 ns to cross between cores.
// A barrier and then a read would pay that twice, so each line carries its own round number.
#pragma once

#include "parallel/team.hpp"

namespace rhoflow {

template <class T> class AllGather {
  public:
    // The numbers come in `pieces` of `piece_size`, which members own by `Team::share`.
    AllGather(int members, Index pieces, Index piece_size)
        : pieces_(pieces), piece_size_(piece_size),
          lines_each_(ceil_divide(pieces * piece_size, per_line)),
          lines_(members > 1 ? members * slots * lines_each_ : 0) {}

    // One member's end.
    class Port {
      public:
        Port(AllGather& shared, Team& team) : shared_(shared), team_(team) {
            for (int rank = 0; team.size() > 1 && rank <= team.size(); ++rank)
                starts_.push_back(piece_of(shared.pieces_, team.size(), rank).begin *
                                  shared.piece_size_);
        }

        // Fills in the others' pieces of `values`, and gives them ours.
        void exchange(T* values) {
            ++round_;
            for_each_line(team_.member(), values, [&](Line& line, T* part, Index count) {
                for (Index i = 0; i < count; ++i) line.values[i] = part[i];
                line.round.store(round_, std::memory_order_release);
            });
            for (int rank = 0; rank < team_.size(); ++rank) {
                if (rank == team_.member()) continue;
                for_each_line(rank, values, [&](Line& line, T* part, Index count) {
                    team_.wait_for(line.round, round_);
                    for (Index i = 0; i < count; ++i) part[i] = line.values[i];
                });
            }
        }

      private:
        template <class Body> void for_each_line(int rank, T* values, Body body) {
            Line* line = &shared_.lines_[(rank * slots + round_ % slots) * shared_.lines_each_];
            for (Index at = starts_[rank]; at < starts_[rank + 1]; at += per_line)
                body(*line++, values + at, std::min(per_line, starts_[rank + 1] - at));
        }

        AllGather& shared_;
        Team& team_;
        std::vector<Index> starts_;
        std::uint64_t round_ = 0;
    };

  private:
    static constexpr Index per_line = 56 / sizeof(T);
    static constexpr Index slots = 2; // no member is ever more than a round ahead
    struct alignas(128) Line {
        std::atomic<std::uint64_t> round{0};
        T values[per_line];
    };

    Index pieces_, piece_size_, lines_each_;
    std::vector<Line> lines_;
};

} // namespace rhoflow
