#include "diffusion/generator.hpp"

#include <cmath>

#include "parallel/wavefront.hpp"

namespace rhoflow {

namespace {

constexpr double negligible = 1e-17;      // of the mass
constexpr double most_negative = 2e-15;   // what may be zeroed after one series, in all
constexpr double shortest_chebyshev = 24; // below this z it saves too little to risk
constexpr double longest_poisson = 4096;

// From weights in any scale.
std::vector<double> tails_of(std::vector<double> weights) {
    for (std::size_t k = weights.size() - 1; k-- > 0;) weights[k] += weights[k + 1];
    const double whole = weights[0];
    for (double& tail : weights) tail /= whole;
    weights.resize(weights.size() + 2);
    return weights;
}

} // namespace

// A row is written in whole vectors, and the next row's ghost cell lies beyond those.
Generator::Generator(const Grid& grid)
    : grid(grid), stride_((round_up(grid.shape[2], margin) + margin) | margin),
      size_(grid.rows() * stride_ + 2 * margin) {
    for (Index axis = grid.first_axis(); axis < 3; ++axis)
        up_[axis] = Buffer<double>(size_, 0), down_[axis] = Buffer<double>(size_, 0);
}

template <class Body> void Generator::for_each_row(double work, Body body) const {
    parallel_for(grid.rows(), work * double(grid.shape[2]), [&](Range own) {
        for (Index row = own.begin; row < own.end; ++row)
            body(row, row * stride_, row * grid.shape[2]);
    });
}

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

void Generator::set(const std::vector<Part>& parts) {
    const Index length = grid.shape[2];
    const auto place_of = [&](Index row, Index axis) {
        return axis == 0 ? row / grid.shape[1] : row % grid.shape[1];
    };
    Tasks<double>(stride_).run(
        grid.rows(), double(6 * length * grid.dim * Index(parts.size())),
        [&](Index row, double* rises) {
            std::fill(rises + length, rises + stride_, 0.0);
            for (Index axis = grid.first_axis(); axis < 3; ++axis) {
                double *up = cells_of(up_[axis]) + row * stride_,
                       *down = cells_of(down_[axis]) + row * stride_;
                std::fill_n(up, length, 0.0), std::fill_n(down, length, 0.0);
                const bool last = axis < 2 && place_of(row, axis) == grid.shape[axis] - 1;
                if (last && !grid.periodic[axis]) continue;
                const Index ahead = (last ? 1 - grid.shape[axis] : 1) * grid.apart(axis);
                for (const Part& part : parts) {
                    const double* potential = part.potential + row * length;
                    for (Index i = 0; i < length - (axis == 2); ++i)
                        rises[i] = potential[i + ahead] - potential[i];
                    if (axis == 2) rises[length - 1] = potential[0] - potential[length - 1];
                    const Index first = (axis - grid.first_axis()) * grid.cells() + row * length;
                    for (Index i = 0; part.works && i < length; ++i)
                        rises[i] -= part.works[first + i];
                    const double spacing = grid.spacing[axis];
                    grid_kernels().add_rates(rises, length, part.temperatures[axis],
                                             part.weight / (spacing * spacing), up, down);
                }
                for (double* rates : {up, down}) {
                    for (Index i = 0; i < length; ++i) rates[i] = std::max(rates[i], 0.0);
                    std::fill(rates + length, rates + stride_ - 1, 0.0);
                }
            }
        });
    // A row's ghost face lies in the padding of the row before, so it waits until that is done.
    std::vector<double> tops(grid.rows());
    for_each_row(double(grid.dim), [&](Index row, Index first, Index) {
        for (double* rates : {cells_of(up_[2]) + first, cells_of(down_[2]) + first})
            rates[-1] = rates[length - 1] = grid.periodic[2] ? rates[length - 1] : 0;
        Index below[3] = {0, 0, -1};
        for (Index axis = grid.first_axis(); axis < 2; ++axis)
            below[axis] = (place_of(row, axis) == 0 ? grid.shape[axis] - 1 : -1) *
                          grid.apart(axis) / length * stride_;
        double top = 0;
        for (Index at = first + margin; at < first + margin + length; ++at) {
            double out = 0;
            for (Index axis = grid.first_axis(); axis < 3; ++axis)
                out += up_[axis][at] + down_[axis][at + below[axis]];
            top = std::max(top, out);
        }
        tops[row] = top;
    });
    fastest_ = *std::ranges::max_element(tops);
}

void Generator::read_rates(Index axis, double* up, double* down) const {
    for_each_row(1, [&](Index, Index first, Index plain) {
        std::copy_n(cells_of(up_[axis]) + first, grid.shape[2], up + plain);
        std::copy_n(cells_of(down_[axis]) + first, grid.shape[2], down + plain);
    });
}

// The ratios of Bessel's I_k follow from a continued fraction, which is stable downward.
Generator::Series Generator::chebyshev(double z) {
    std::vector<double> weights(Index(14 * std::sqrt(z)) + 40);
    double ratio = 0;
    for (Index k = Index(weights.size()) - 1; k > 0; --k)
        weights[k] = ratio = 1 / (2 * double(k) / z + ratio);
    weights[0] = 2;
    std::partial_sum(weights.begin(), weights.end(), weights.begin(), std::multiplies());
    weights[0] = 1;
    return {true, tails_of(std::move(weights))};
}

Generator::Series Generator::poisson(double z) {
    const auto mode = Index(z);
    std::vector<double> weights(mode + Index(10 * std::sqrt(z)) + 30, 1.0);
    for (Index k = mode + 1; k < Index(weights.size()); ++k)
        weights[k] = weights[k - 1] * z / double(k);
    for (Index k = mode; k > 0; --k)
        weights[k - 1] = weights[k] < 1e-100 ? 0 : weights[k] * double(k) / z;
    return {false, tails_of(std::move(weights))};
}

// The terms are kept as differences d_k, with the sum rho + sum_k tails[k] d_k. Rounding then does
// not build up in the mass, as it would in the three-term recurrence.
bool Generator::apply(const Series& series) {
    Stencil stencil{grid.dim, {grid.shape[0], grid.shape[1], grid.shape[2]}, stride_, {}, {}};
    for (Index axis = grid.first_axis(); axis < 3; ++axis)
        stencil.up[axis] = cells_of(up_[axis]), stencil.down[axis] = cells_of(down_[axis]);
    double *state = cells_of(state_), *sum = cells_of(sum_), *change = cells_of(change_);
    double* terms[2] = {cells_of(now_), cells_of(next_)};
    const Index length = grid.shape[2], count = Index(series.tails.size()) - 2;
    for_each_row(1, [&](Index, Index first, Index) {
        std::copy_n(state + first, length, terms[0] + first),
            std::copy_n(state + first, length, sum + first);
        terms[0][first - 1] = state[first + length - 1], terms[0][first + length] = state[first];
        std::fill_n(change + first, stride_ - 1, 0.0);
    });
    const double mass = total([=](Index at) { return state[at]; });
    const double work = double(grid.cells() * (grid.dim + 1));
    // A barrier costs about a quarter of what starting a thread does.
    const int threads = threads_for(4 * work, grid.rows());

    // As many passes go together as keep their rows in half a mebibyte.
    const Index lag = grid.dim == 3 ? grid.shape[1] : 1;
    const Index depth = std::clamp<Index>((1 << 16) / (lag * stride_ * (4 + 2 * grid.dim)), 2, 8);

    double growth = 1; // of the terms, in L1
    for (Index done = 0; series.tails[done + 1] * growth > negligible;) {
        if (done + 2 >= count) return false;
        Index end = done + 2;
        const auto longest = Index(std::clamp(work_between_polls / work, 2.0,
                                              series.chebyshev ? 32.0 + double(done) / 4 : 1e9));
        while (end + 2 < count && end - done < longest &&
               series.tails[end + 1] * growth > negligible)
            end += 2;
        poll_interrupt();
        run_team(threads, work * double(end - done), [&](Team& team) {
            const auto pass = [&](Index k, Range rows) {
                const bool doubled = series.chebyshev && k > 1;
                grid_kernels().pass(stencil,
                                    {terms[(k + 1) % 2], terms[k % 2], change,
                                     k % 2 ? nullptr : sum, double(doubled),
                                     (1 + doubled) / fastest_, series.tails[k - 1],
                                     series.tails[k]},
                                    rows);
            };
            for (Index k = done + 1; k <= end; k += depth)
                wavefront(team, grid.rows(), std::min(depth, end + 1 - k), lag,
                          ceil_divide(512, length),
                          [&](Index later, Range rows) { pass(k + later, rows); });
        });
        passes += end - done, done = end;
        if (!series.chebyshev) continue;
        growth = std::max(growth,
                          total([term = terms[0]](Index at) { return std::abs(term[at]); }) / mass);
        if (!(growth * series.tails[done] < 100)) return false; // its rounding would show
    }
    if (series.chebyshev &&
        !(total([=](Index at) { return std::max(-sum[at], 0.0); }) <= most_negative * mass))
        return false;
    for_each_row(1, [&](Index, Index first, Index) {
        // Subnormal numbers would slow every later pass.
        for (Index at = first; at < first + length; ++at)
            state[at] = sum[at] > 1e-200 * mass ? sum[at] : 0;
    });
    return true;
}

void Generator::propagate(const double* density, double duration, double* out) {
    for (Buffer<double>* array : {&state_, &sum_, &now_, &next_, &change_})
        if (!array->size()) *array = Buffer<double>(size_, 0);
    for_each_row(1, [&](Index, Index first, Index plain) {
        std::copy_n(density + plain, grid.shape[2], cells_of(state_) + first);
    });

    // After a failure the series get shorter. After a run of successes they may grow again.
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
