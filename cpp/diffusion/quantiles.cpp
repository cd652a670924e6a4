#include "diffusion/quantiles.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rhoflow {

namespace {

using Chain = QuantileFlow::Chain;

constexpr double least_mass = 1e-13; // a cell this light stands for a vacuum, and is not split
constexpr double widest = 1.5, merged_width = 0.6;

// The density within a cell is a line. This is its relative rise over the cell, limited by the
// neighbours so that it makes no new extremum.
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
        std::min({centred, 2 * std::abs(left), 2 * std::abs(right), 1.9 * own}) / own, left);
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
        committed.edges.push_back(double(i + 1)),
            committed.masses.push_back(std::max(gathered, least_mass / 100));
        gathered = 0;
    }
    discard();
}

// Newton's method, with each cell's pressure tau m / width as an unknown of its own, as in a
// primal-dual interior-point method: a cell can then shrink a long way in a few iterations.
bool QuantileFlow::solve(const std::vector<double>& slopes, double temperature, double tolerance) {
    auto& [x, m] = trial;
    const std::size_t count = m.size();
    std::vector<double> width(count), pressure(count), spring(count), force(count + 1),
        stiffness(count + 1), stretch(count), move(count + 1);
    for (std::size_t j = 0; j < count; ++j)
        width[j] = std::max(x[j + 1] - x[j], 1e-13), pressure[j] = temperature * m[j] / width[j];

    for (int iteration = 0; iteration < 400; ++iteration, ++iterations) {
        for (std::size_t j = 0; j < count; ++j) spring[j] = pressure[j] / width[j];
        // Elimination, as springs in series, which has no cancellation however stiff one of them
        // is. Edge j is held from the left with stiffness[j], and pushed with force[j].
        for (std::size_t j = 1; j < count; ++j) {
            const auto at = std::size_t(std::clamp(x[j], 0.0, double(cells_ - 1)));
            const double bend = slopes[at + 1] - slopes[at], mass = (m[j - 1] + m[j]) / 2;
            const double passed = j == 1 ? 1 : spring[j - 1] / (spring[j - 1] + stiffness[j - 1]);
            stiffness[j] = mass * (1 + bend) + (j == 1 ? spring[0] : passed * stiffness[j - 1]);
            force[j] = temperature * (m[j - 1] / width[j - 1] - m[j] / width[j]) -
                       mass * (x[j] - source_.edges[j] + slopes[at] + bend * (x[j] - double(at))) +
                       passed * force[j - 1];
        }

        double length = 1, farthest = 0, strain = 0;
        for (std::size_t j = count - 1; j > 0; --j) {
            stretch[j] = (stiffness[j] * move[j + 1] - force[j]) / (stiffness[j] + spring[j]);
            move[j] = move[j + 1] - stretch[j], farthest = std::max(farthest, std::abs(move[j]));
        }
        stretch[0] = move[1];
        for (std::size_t j = 0; j < count; ++j) {
            const double relative = stretch[j] / width[j];
            strain = std::max(strain, std::abs(relative)),
            length = std::min(length, 0.95 / std::max(-relative, 0.95));
        }
        length = std::min(length, double(cells_) / (4 + iteration / 4) / farthest);
        for (std::size_t j = 0; j < count; ++j) {
            const double wanted = (temperature * m[j] - pressure[j] * stretch[j]) / width[j];
            pressure[j] =
                std::max(pressure[j] + length * (wanted - pressure[j]), 0.05 * pressure[j]);
            width[j] += length * stretch[j], x[j] += length * move[j];
        }
        if (!std::isfinite(farthest + strain)) return false;
        if (farthest < tolerance && strain < 0.1) return true;
    }
    return false;
}

// Cuts each cell that has grown too wide, in the source and in the trial alike.
bool QuantileFlow::split() {
    const auto pieces_of = [&](std::size_t j) {
        const double width = trial.edges[j + 1] - trial.edges[j];
        return width > widest && trial.masses[j] > least_mass
                   ? int(std::min(std::ceil(width), 32.0))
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
    // V' at the grid's edges, and linear between them.
    std::vector<double> slopes(cells_ + 1);
    for (Index i = 1; i < cells_; ++i) slopes[i] = potential[i] - potential[i - 1];
    slopes[0] = 2 * slopes[1] - slopes[std::min<Index>(2, cells_ - 1)];
    slopes[cells_] = 2 * slopes[cells_ - 1] - slopes[std::max<Index>(cells_ - 2, 1)];
    for (Index i = 0; i < cells_; ++i)
        if (slopes[i + 1] - slopes[i] < -0.9) return false;
    // A little pressure keeps the edges in order, and spreads a point mass over 1e-4 cells.
    temperature = std::max(temperature, 1e-8);

    for (int round = 0; round < 100 && solve(slopes, temperature, 0.1); ++round)
        if (!split()) return solve(slopes, temperature, 1e-6);
    return false;
}

void QuantileFlow::commit() {
    const auto& [x, m] = trial;
    committed = {{0, x[1]}, {m[0]}};
    for (std::size_t j = 1; j < m.size(); ++j) {
        const double start = committed.edges.end()[-2],
                     narrower = std::min(x[j] - start, x[j + 1] - x[j]);
        const double lighter = x[j] - start < x[j + 1] - x[j] ? committed.masses.back() / m[j]
                                                              : m[j] / committed.masses.back();
        if (x[j + 1] - start < merged_width || (narrower < 0.01 && lighter < 0.02)) {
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
