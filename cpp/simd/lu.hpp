// The parts of the LU factorisation of dense/lu.hpp that work on one panel.
//
// flow_kernels.hpp documents their arguments. U has ones on its diagonal, and L holds the pivots.
#pragma once

#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

enum class Side { left, right };

// Returns the entries of a panel's row that lie on one side of a column, with zeros elsewhere.
template <Side side> RHOFLOW_INLINE Both<Vector<double>> beside(const double* row, Index column) {
    Both<Vector<double>> entries = load_row(row);
    for (int half = 0; half < halves; ++half) {
        const Vector<double> places = lane_numbers<double>(),
                             edge(double(column - half * lanes<double>));
        entries[half] = select(side == Side::right ? places > edge : places < edge, entries[half],
                               zero<double>());
    }
    return entries;
}

// Subtracts gain * entries from a panel's row.
RHOFLOW_INLINE void subtract(double gain, Both<Vector<double>> entries, double* row) {
    for (int half = 0; half < halves; ++half, row += lanes<double>)
        store(row, fnma(Vector<double>(gain), entries[half], load(row)));
}

// The rows are taken a run at a time, which stays in the first-level cache. The first run holds the
// square on the diagonal, and so turns its rows into those of U.
inline void factor_panel(Index rows, double* panel) {
    constexpr Index B = block_size<double>, run = 64;
    for (Index first = 0; first < rows; first += run)
        for (Index j = 0; j < B; ++j) {
            double* pivot_row = panel + j * B;
            const double inverse = 1 / pivot_row[j];
            if (first == 0)
                for (Index lane = j + 1; lane < B; ++lane) pivot_row[lane] *= inverse;
            const Both<Vector<double>> upper = beside<Side::right>(pivot_row, j);
            for (Index row = first == 0 ? j + 1 : first; row < min_index(rows, first + run); ++row)
                subtract(panel[row * B + j], upper, panel + row * B);
        }
}

// Forward substitution, on all the lanes at once.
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

// Forward substitution with U', and then back substitution with L'. With the factors transposed,
// every update is a combination of a panel's rows, which is what the multiply is fast at.
inline void solve_transposed(Index size, const double* panels, double* vector) {
    constexpr Index B = block_size<double>;
    const auto subtract_rows = [&](Index first, Range rows) {
        if (rows.begin == rows.end) return;
        alignas(vector_alignment) double sums[B];
        multiply<Layout::by_rows>(1, vector + rows.begin, 0, rows.end - rows.begin,
                                  panels + first * size + rows.begin * B, 0.0, sums);
        subtract(1, load_row(sums), vector + first);
    };
    for (Index first = 0; first < size; first += B) {
        const double* square = panels + first * size + first * B;
        subtract_rows(first, {0, first});
        for (Index j = 0; j + 1 < B; ++j)
            subtract(vector[first + j], beside<Side::right>(square + j * B, j), vector + first);
    }
    for (Index first = size - B; first >= 0; first -= B) {
        const double* square = panels + first * size + first * B;
        subtract_rows(first, {first + B, size});
        double solved[B];
        for (Index j = B - 1; j >= 0; --j) {
            solved[j] = vector[first + j] * (1 / square[j * B + j]);
            subtract(solved[j], beside<Side::left>(square + j * B, j), vector + first);
        }
        for (Index j = 0; j < B; ++j) vector[first + j] = solved[j];
    }
}

} // namespace rhoflow::RHOFLOW_ISA
