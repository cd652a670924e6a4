#include "diffusion/quantiles.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rhoflow {

namespace {

using Chain = QuantileFlow::Chain;

constexpr double least_mass = 1e-13; // a cell this light stands for a vacuum, and is not split
// A cell wider than `widest` is split, into at most `most_splits`. Two neighbours that are together
// narrower than `merged_width` are merged.
constexpr double widest = 1.5, most_splits = 32, merged_width = 0.6;
// A cell narrower than `sliver_width` is merged too, if it has under this share of its neighbour's
// mass.
constexpr double sliver_width = 0.01, sliver_mass = 0.02;
// A cell's density rises by at most this multiple of its mean. At 2 it would reach 0 at one edge.
constexpr double steepest_tilt = 1.9;

constexpr int most_iterations = 400, most_rounds_of_splits = 100;
constexpr double least_width = 1e-13; // Newton's method starts with no cell narrower than this
// In one iteration a cell loses at most the first share of its width, and keeps at least the second
// share of its pressure.
constexpr double most_shrinking = 0.95, least_pressure_share = 0.05;
// The iteration has converged once no edge moves by the tolerance, and no width changes by this
// share.
constexpr double settled_strain = 0.1;
// The tolerance is rough while cells are still being split.
constexpr double rough_tolerance = 0.1, final_tolerance = 1e-6;
// A step is refused where h V'' is below this, which is near to -1.
constexpr double least_curvature = -0.9;
// This little temperature keeps the edges in order, and spreads a point mass over 1e-4 cells.
constexpr double least_temperature = 1e-8;

// The density within a cell is taken to be linear. Returns its rise across cell j, relative to its
// mean there. The neighbours limit the rise, so that it makes no new extremum.
double tilt(const Chain& chain, std::size_t j) {
    const auto& [x, m] = chain;
    if (j == 0 || j + 1 == m.size() || !(x[j - 1] < x[j] && x[j] < x[j + 1] && x[j + 1] < x[j + 2]))
        return 0;
    const double width = x[j + 1] - x[j], own = m[j] / width;
    const double left = own - m[j - 1] / (x[j] - x[j - 1]),
                 right = m[j + 1] / (x[j + 2] - x[j + 1]) - own;
    if (left * right <= 0) return 0;
    const double centred =
        std::abs(left + right) * 2 * width / (x[j + 2] + x[j + 1] - x[j] - x[j - 1]);
    return std::copysign(
        std::min({centred, 2 * std::abs(left), 2 * std::abs(right), steepest_tilt * own}) / own,
        left);
}

// The share of a cell's mass between two fractions of its width.
double share(double tilt, double from, double to) {
    return (to - from) * (1 + tilt * (from + to - 1) / 2);
}

} // namespace

QuantileFlow::QuantileFlow(std::span<const double> masses) : cells_(Index(masses.size())) {
    committed.edges.push_back(0);
    double gathered = 0;
    for (Index i = 0; i < cells_; ++i) {
        gathered += masses[i];
        if (i + 1 < cells_ && gathered < least_mass && masses[i + 1] < least_mass) continue;
        committed.edges.push_back(double(i + 1));
        committed.masses.push_back(std::max(gathered, least_mass / 100));
        gathered = 0;
    }
    discard();
}

// Moves the trial's edges to the minimum by Newton's method, and returns whether that converged.
// `slopes` holds h V' at the grid's edges. Each cell's pressure, tau m / width, is an unknown of
// its own, as in a primal-dual interior-point method. A cell can then shrink a long way in a few
// iterations.
bool QuantileFlow::solve(const std::vector<double>& slopes, double temperature, double tolerance) {
    auto& [x, m] = trial;
    const std::size_t count = m.size();
    std::vector<double> width(count), pressure(count), spring(count), force(count + 1),
        stiffness(count + 1), stretch(count), move(count + 1);
    for (std::size_t j = 0; j < count; ++j)
        width[j] = std::max(x[j + 1] - x[j], least_width),
        pressure[j] = temperature * m[j] / width[j];

    for (int iteration = 0; iteration < most_iterations; ++iteration, ++iterations) {
        for (std::size_t j = 0; j < count; ++j) spring[j] = pressure[j] / width[j];
        // The tridiagonal system is eliminated as springs in series, which has no cancellation
        // however stiff a spring is. Edge j is held from the left with stiffness[j], and pushed
        // with force[j].
        for (std::size_t j = 1; j < count; ++j) {
            const auto at = std::size_t(std::clamp(x[j], 0.0, double(cells_ - 1)));
            const double curvature = slopes[at + 1] - slopes[at], mass = (m[j - 1] + m[j]) / 2;
            const double passed = j == 1 ? 1 : spring[j - 1] / (spring[j - 1] + stiffness[j - 1]);
            stiffness[j] =
                mass * (1 + curvature) + (j == 1 ? spring[0] : passed * stiffness[j - 1]);
            force[j] =
                temperature * (m[j - 1] / width[j - 1] - m[j] / width[j]) -
                mass * (x[j] - source_.edges[j] + slopes[at] + curvature * (x[j] - double(at))) +
                passed * force[j - 1];
        }

        // Back substitution gives each edge's move. `length` is the share of it that is taken.
        double length = 1, farthest = 0, strain = 0;
        for (std::size_t j = count - 1; j > 0; --j) {
            stretch[j] = (stiffness[j] * move[j + 1] - force[j]) / (stiffness[j] + spring[j]);
            move[j] = move[j + 1] - stretch[j], farthest = std::max(farthest, std::abs(move[j]));
        }
        stretch[0] = move[1];
        for (std::size_t j = 0; j < count; ++j) {
            const double relative = stretch[j] / width[j];
            strain = std::max(strain, std::abs(relative));
            length = std::min(length, most_shrinking / std::max(-relative, most_shrinking));
        }
        // No edge moves by more than a quarter of the grid, and by less as the iterations go on.
        length = std::min(length, double(cells_) / (4 + iteration / 4) / farthest);
        for (std::size_t j = 0; j < count; ++j) {
            const double wanted = (temperature * m[j] - pressure[j] * stretch[j]) / width[j];
            pressure[j] = std::max(pressure[j] + length * (wanted - pressure[j]),
                                   least_pressure_share * pressure[j]);
            width[j] += length * stretch[j], x[j] += length * move[j];
        }
        if (!std::isfinite(farthest + strain)) return false;
        if (farthest < tolerance && strain < settled_strain) return true;
    }
    return false;
}

// Splits each cell that has grown too wide, in the source and in the trial alike. Returns whether
// there was one.
bool QuantileFlow::split() {
    const auto pieces_of = [&](std::size_t j) {
        const double width = trial.edges[j + 1] - trial.edges[j];
        return width > widest && trial.masses[j] > least_mass
                   ? int(std::min(std::ceil(width), most_splits))
                   : 1;
    };
    bool needed = false;
    for (std::size_t j = 0; j < trial.masses.size(); ++j) needed |= pieces_of(j) > 1;
    if (!needed) return false;

    Chain source{{0}, {}}, moved{{0}, {}};
    for (std::size_t j = 0; j < trial.masses.size(); ++j) {
        const int pieces = pieces_of(j);
        const double slope = pieces > 1 ? tilt(source_, j) : 0;
        for (int piece = 0; piece < pieces; ++piece) {
            const double from = double(piece) / pieces, to = double(piece + 1) / pieces;
            source.masses.push_back(trial.masses[j] * share(slope, from, to));
            source.edges.push_back(std::lerp(source_.edges[j], source_.edges[j + 1], to));
            moved.edges.push_back(std::lerp(trial.edges[j], trial.edges[j + 1], to));
        }
    }
    moved.masses = source.masses;
    source_ = std::move(source), trial = std::move(moved);
    return true;
}

bool QuantileFlow::attempt(std::span<const double> potential, double temperature) {
    // h V' at the grid's edges. It is taken to be linear between them.
    std::vector<double> slopes(cells_ + 1);
    for (Index i = 1; i < cells_; ++i) slopes[i] = potential[i] - potential[i - 1];
    slopes[0] = 2 * slopes[1] - slopes[std::min<Index>(2, cells_ - 1)];
    slopes[cells_] = 2 * slopes[cells_ - 1] - slopes[std::max<Index>(cells_ - 2, 1)];
    for (Index i = 0; i < cells_; ++i)
        if (slopes[i + 1] - slopes[i] < least_curvature) return false;
    temperature = std::max(temperature, least_temperature);

    for (int round = 0;
         round < most_rounds_of_splits && solve(slopes, temperature, rough_tolerance); ++round)
        if (!split()) return solve(slopes, temperature, final_tolerance);
    return false;
}

void QuantileFlow::commit() {
    const auto& [x, m] = trial;
    committed = {{0, x[1]}, {m[0]}};
    for (std::size_t j = 1; j < m.size(); ++j) {
        const double start = committed.edges.end()[-2],
                     narrower = std::min(x[j] - start, x[j + 1] - x[j]);
        // The mass of the narrower cell, over that of the wider.
        const double lighter = x[j] - start < x[j + 1] - x[j] ? committed.masses.back() / m[j]
                                                              : m[j] / committed.masses.back();
        if (x[j + 1] - start < merged_width || (narrower < sliver_width && lighter < sliver_mass)) {
            committed.masses.back() += m[j], committed.edges.back() = x[j + 1];
        } else {
            committed.masses.push_back(m[j]), committed.edges.push_back(x[j + 1]);
        }
    }
    discard();
}

std::vector<double> QuantileFlow::on_grid() const {
    std::vector<double> masses(cells_);
    const auto& [x, m] = trial;
    for (std::size_t j = 0; j < m.size(); ++j) {
        const double slope = tilt(trial, j);
        Index cell = std::clamp(Index(x[j]), Index(0), cells_ - 1);
        double from = 0;
        for (; cell + 1 < cells_ && double(cell + 1) < x[j + 1]; ++cell) {
            const double to = (double(cell + 1) - x[j]) / (x[j + 1] - x[j]);
            masses[cell] += m[j] * share(slope, std::exchange(from, to), to);
        }
        masses[cell] += m[j] * share(slope, from, 1);
    }
    return masses;
}

} // namespace rhoflow
