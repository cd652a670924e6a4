// The exponential of the Fokker-Planck operator, by the two series of generator.hpp.
#include <cmath>

#include "diffusion/generator.hpp"
#include "parallel/wavefront.hpp"

namespace rhoflow {

namespace {

// A series ends once its remaining terms are below this share of the mass.
constexpr double negligible = 1e-17;
// Chebyshev's series has failed if its negative entries add up to more than this share of the mass.
constexpr double most_negative = 2e-15;
// It has also failed if a weighted term is this many times the mass, since its rounding would show.
constexpr double largest_term = 100;
// Below this z, Chebyshev's series saves too little to be worth the risk.
constexpr double shortest_chebyshev = 24;
// One Poisson series covers at most this z, after which Chebyshev's is tried again.
constexpr double longest_poisson = 4096;
// Smaller weights and densities are set to 0, since subnormal numbers would slow every later pass.
constexpr double least_weight = 1e-100, least_density = 1e-200;
constexpr Index cached_entries = 1 << 16; // half a mebibyte of doubles
constexpr Index cells_at_once = 512; // a call of the kernel takes about this many, in whole rows

// Returns `Series::tails` for weights in any scale. It begins with 1, and ends with two zeros.
std::vector<double> tails_of(std::vector<double> weights) {
    for (std::size_t k = weights.size() - 1; k-- > 0;) weights[k] += weights[k + 1];
    const double whole = weights[0];
    for (double& tail : weights) tail /= whole;
    weights.resize(weights.size() + 2);
    return weights;
}

} // namespace

// The sum of entry(index in a padded array) over all cells.
template <class Entry> double Generator::total(Entry entry) const {
    return parallel_sum(grid.rows(), double(grid.shape[2]), [&](Range own) {
        double sums[8] = {};
        for (Index row = own.begin; row < own.end; ++row) {
            Index at = row * stride_;
            const Index end = at + grid.shape[2];
            for (; at + 8 <= end; at += 8)
                for (int i = 0; i < 8; ++i) sums[i] += entry(at + i);
            for (; at < end; ++at) sums[0] += entry(at);
        }
        return std::accumulate(sums, sums + 8, 0.0);
    });
}

// The weights are proportional to I_0(z), 2 I_1(z), 2 I_2(z) and so on. The ratios I_k / I_(k-1)
// follow from a continued fraction, which is stable when it is run downward. Both series take
// enough weights for the last to be far below rounding.
Generator::Series Generator::chebyshev(double z) {
    std::vector<double> weights(Index(14 * std::sqrt(z)) + 40);
    double ratio = 0;
    for (Index k = Index(weights.size()) - 1; k > 0; --k)
        weights[k] = ratio = 1 / (2 * double(k) / z + ratio);
    weights[0] = 2;
    std::partial_sum(weights.begin(), weights.end(), weights.begin(), std::multiplies());
    weights[0] = 1;
    return {Series::Kind::chebyshev, tails_of(std::move(weights))};
}

// The weights z^k / k! are found outward from the largest, so that none overflows.
Generator::Series Generator::poisson(double z) {
    const auto mode = Index(z);
    std::vector<double> weights(mode + Index(10 * std::sqrt(z)) + 30, 1.0);
    for (Index k = mode + 1; k < Index(weights.size()); ++k)
        weights[k] = weights[k - 1] * z / double(k);
    for (Index k = mode; k > 0; --k)
        weights[k - 1] = weights[k] < least_weight ? 0 : weights[k] * double(k) / z;
    return {Series::Kind::poisson, tails_of(std::move(weights))};
}

// Replaces `state_` by the series applied to it. If the series fails, it returns false and leaves
// `state_` as it was.
//
// The terms are kept as differences d_k, and the sum is rho + sum_k tails[k] d_k. Rounding errors
// then do not build up in the mass, as they would in the three-term recurrence.
bool Generator::apply(const Series& series) {
    const bool is_chebyshev = series.kind == Series::Kind::chebyshev;
    Stencil stencil{grid.dim, {grid.shape[0], grid.shape[1], grid.shape[2]}, stride_, {}, {}};
    for (Index axis = grid.first_axis(); axis < 3; ++axis)
        stencil.up[axis] = cells_of(up_[axis]), stencil.down[axis] = cells_of(down_[axis]);
    double *state = cells_of(state_), *sum = cells_of(sum_), *change = cells_of(change_);
    double* terms[2] = {cells_of(now_), cells_of(next_)};
    const Index length = grid.shape[2], count = Index(series.tails.size()) - 2;
    for_each_row(1, [&](Index, Index first, Index) {
        std::copy_n(state + first, length, terms[0] + first);
        std::copy_n(state + first, length, sum + first);
        terms[0][first - 1] = state[first + length - 1], terms[0][first + length] = state[first];
        std::fill_n(change + first, stride_ - 1, 0.0);
    });
    const double mass = total([=](Index at) { return state[at]; });
    const double work = double(grid.cells() * (grid.dim + 1));
    // A barrier costs about a quarter of what starting a thread does.
    const int threads = threads_for(4 * work, grid.rows());

    // Up to 8 passes go through the grid together, each `lag` rows behind the one before, so long
    // as the rows that they are working on stay in the cache.
    const Index lag = grid.dim == 3 ? grid.shape[1] : 1;
    const Index depth =
        std::clamp<Index>(cached_entries / (lag * stride_ * (4 + 2 * grid.dim)), 2, 8);

    double growth = 1; // the largest L1 norm of a term so far, relative to the mass
    for (Index done = 0; series.tails[done + 1] * growth > negligible;) {
        if (done + 2 >= count) return false;
        // Passes are taken in pairs, up to the next poll or the next check of Chebyshev's terms.
        Index end = done + 2;
        const auto longest = Index(std::clamp(work_between_polls / work, 2.0,
                                              is_chebyshev ? 32.0 + double(done) / 4 : 1e9));
        while (end + 2 < count && end - done < longest &&
               series.tails[end + 1] * growth > negligible)
            end += 2;
        poll_interrupt();
        run_team(threads, work * double(end - done), [&](Team& team) {
            const auto pass = [&](Index k, Range rows) {
                // T_k = 2 P T_(k-1) - T_(k-2) gives d_k = d_(k-1) + 2 A T_(k-1) / L. The first
                // Chebyshev term, and every power of P, has d_k = A (the last term) / L.
                const bool three_term = is_chebyshev && k > 1;
                grid_kernels().pass(stencil,
                                    {terms[(k + 1) % 2], terms[k % 2], change,
                                     k % 2 == 0 ? sum : nullptr, three_term ? 1.0 : 0.0,
                                     (three_term ? 2.0 : 1.0) / fastest_, series.tails[k - 1],
                                     series.tails[k]},
                                    rows);
            };
            for (Index k = done + 1; k <= end; k += depth)
                wavefront(team, grid.rows(), std::min(depth, end + 1 - k), lag,
                          ceil_divide(cells_at_once, length),
                          [&](Index later, Range rows) { pass(k + later, rows); });
        });
        passes += end - done, done = end;
        if (!is_chebyshev) continue;
        growth = std::max(growth,
                          total([term = terms[0]](Index at) { return std::abs(term[at]); }) / mass);
        if (!(growth * series.tails[done] < largest_term)) return false;
    }
    if (is_chebyshev &&
        !(total([=](Index at) { return std::max(-sum[at], 0.0); }) <= most_negative * mass))
        return false;
    for_each_row(1, [&](Index, Index first, Index) {
        for (Index at = first; at < first + length; ++at)
            state[at] = sum[at] > least_density * mass ? sum[at] : 0;
    });
    return true;
}

void Generator::propagate(const double* density, double duration, double* out) {
    for (Buffer<double>* array : {&state_, &sum_, &now_, &next_, &change_})
        if (array->size() == 0) *array = Buffer<double>(size_, 0);
    for_each_row(1, [&](Index, Index first, Index plain) {
        std::copy_n(density + plain, grid.shape[2], cells_of(state_) + first);
    });

    // The duration is covered by several series if need be. After a failure they get shorter, and
    // after a run of successes they may grow again.
    double left = fastest_ * duration, z = left;
    for (Index successes = 0; left > 0;) {
        const bool risky = std::min(z, left) >= shortest_chebyshev;
        const double taken = std::min(risky ? z : longest_poisson, left);
        if (!apply(risky ? chebyshev(taken) : poisson(taken))) {
            z = taken / 4, successes = 0;
            continue;
        }
        left -= taken;
        if (!risky || ++successes % 4 == 0) z = std::max(2 * z, 2 * shortest_chebyshev);
    }
    for_each_row(1, [&](Index, Index first, Index plain) {
        std::copy_n(cells_of(state_) + first, grid.shape[2], out + plain);
    });
}

} // namespace rhoflow
