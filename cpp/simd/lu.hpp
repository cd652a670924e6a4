// The pieces of dense/lu.hpp that work on one panel.
#pragma once

#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The entries of a row that lie right of, or else left of, a column, with zeros elsewhere.
template <bool Right> RHOFLOW_INLINE Both<Vector<double>> beside(const double* row, Index column) {
    Both<Vector<double>> entries = load_row(row);
    for (int half = 0; half < halves; ++half) {
        const Vector<double> places = lane_numbers<double>(),
                             edge(double(column - half * lanes<double>));
        entries[half] =
            select(Right ? places > edge : places < edge, entries[half], zero<double>());
    }
    return entries;
}

RHOFLOW_INLINE void subtract(double gain, Both<Vector<double>> entries, double* row) {
    for (int half = 0; half < halves; ++half, row += lanes<double>)
        store(row, fnma(Vector<double>(gain), entries[half], load(row)));
}

// The panel begins at its square on the diagonal.
inline void factor_panel(Index rows, double* panel) {
    constexpr Index B = block_size<double>, run = 64; // rows, which stay in the nearest cache
    for (Index first = 0; first < rows; first += run)
        for (Index j = 0; j < B; ++j) {
            double* pivot_row = panel + j * B;
            const double inverse = 1 / pivot_row[j];
            for (Index lane = j + 1; first == 0 && lane < B; ++lane) pivot_row[lane] *= inverse;
            const Both<Vector<double>> upper = beside<true>(pivot_row, j);
            for (Index row = first == 0 ? j + 1 : first; row < lesser(rows, first + run); ++row)
                subtract(panel[row * B + j], upper, panel + row * B);
        }
}

// Replaces a square of rows by L^-1 times it, for the L of a factored square.
inline void divide_by_lower(const double* square, double* rows) {
    using V = Vector<double>;
    constexpr Index B = block_size<double>, L = lanes<double>;
    for (Index j = 0; j < B; ++j) {
        Both<V> row = load_row(rows + j * B);
        for (Index k = 0; k < j; ++k)
            for (int half = 0; half < halves; ++half)
                row[half] = fnma(V(square[j * B + k]), load(rows + k * B + half * L), row[half]);
        const double inverse = 1 / square[j * B + j];
        store(rows + j * B, row[0] * inverse), store(rows + j * B + L, row[1] * inverse);
    }
}

// Solves U' L' x = vector. In this order every update is a combination of a panel's rows.
inline void solve_transposed(Index size, const double* panels, double* vector) {
    constexpr Index B = block_size<double>;
    const auto subtract_rows = [&](Index first, Range rows) {
        if (rows.begin == rows.end) return;
        alignas(64) double sums[B];
        multiply<Layout::by_rows>(1, vector + rows.begin, 0, rows.end - rows.begin,
                                  panels + first * size + rows.begin * B, 0.0, sums);
        subtract(1, load_row(sums), vector + first);
    };
    for (Index first = 0; first < size; first += B) {
        const double* square = panels + first * size + first * B;
        subtract_rows(first, {0, first});
        for (Index j = 0; j + 1 < B; ++j)
            subtract(vector[first + j], beside<true>(square + j * B, j), vector + first);
    }
    for (Index first = size - B; first >= 0; first -= B) {
        const double* square = panels + first * size + first * B;
        subtract_rows(first, {first + B, size});
        double solved[B];
        for (Index j = B - 1; j >= 0; --j) {
            solved[j] = vector[first + j] * (1 / square[j * B + j]);
            subtract(solved[j], beside<false>(square + j * B, j), vector + first);
        }
        for (Index j = 0; j < B; ++j) vector[first + j] = solved[j];
    }
}

} // namespace rhoflow::RHOFLOW_ISA
