// Several passes of a stencil over rows, each `lag` rows behind the last, while those are in the
// cache. A pass may read `lag` rows either way of the one before, and overwrite the one before
// that.
#pragma once

#include "parallel/team.hpp"

namespace rhoflow {

// Calls pass(its number, some rows), about `run` rows at a time. All the team must call it.
template <class Pass>
void wavefront(Team& team, Index rows, Index passes, Index lag, Index run, Pass pass) {
    const Range own = team.share(rows);
    // What a pass can do once the first has got this far, without another thread's rows.
    const auto done_by = [&](Index number, Index front) {
        const Index begin = std::min(own.begin + number * lag, own.end);
        return Range{begin, std::max(begin, std::min(front, own.end) - number * lag)};
    };
    for (Index front = own.begin; front < own.end; front += run)
        for (Index number = 0; number < passes; ++number)
            pass(number, {done_by(number, front).end, done_by(number, front + run).end});
    team.barrier();
    for (Index number = 1; number < passes; ++number) {
        const Range inner = done_by(number, own.end);
        pass(number, {own.begin, inner.begin}), pass(number, {inner.end, own.end});
        team.barrier();
    }
}

} // namespace rhoflow
