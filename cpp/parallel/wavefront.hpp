// Several passes of a stencil over the rows of a grid, interleaved so that the rows stay in the
// cache.
//
// Each pass runs `lag` rows behind the one before it. A pass may read the previous pass's results
// up to `lag` rows to either side, and may overwrite the results of the pass before that.
#pragma once

#include "parallel/team.hpp"

namespace rhoflow {

// Calls pass(its number, a range of rows) until each of the `passes` has covered all the `rows`,
// about `run` rows at a time. Every member of the team must call it.
template <class Pass>
void wavefront(Team& team, Index rows, Index passes, Index lag, Index run, Pass pass) {
    const Range own = team.share(rows);
    // The rows that pass `number` can do, without another thread's, once pass 0 has reached
    // `front`.
    const auto done_by = [&](Index number, Index front) {
        const Index begin = std::min(own.begin + number * lag, own.end);
        return Range{begin, std::max(begin, std::min(front, own.end) - number * lag)};
    };
    for (Index front = own.begin; front < own.end; front += run)
        for (Index number = 0; number < passes; ++number)
            pass(number, {done_by(number, front).end, done_by(number, front + run).end});
    team.barrier();
    // The rows near the ends of each thread's share are left. They take a barrier for each pass.
    for (Index number = 1; number < passes; ++number) {
        const Range inner = done_by(number, own.end);
        pass(number, {own.begin, inner.begin}), pass(number, {inner.end, own.end});
        team.barrier();
    }
}

} // namespace rhoflow
