// Patches of a kernel matrix: made from panels, turned over, and merged into the matrix.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/multiply.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The dot products of two panels' samples, over the first `depth` of their `panel_rows` rows.
template <class T>
void panel_product(const T* rows, Index row_blocks, const T* columns, Index column_blocks,
                   Index panel_rows, Index depth, T* patch) {
    constexpr Index B = block_size<T>;
    // A run of a column's rows stays in the first cache while the rows' blocks go by.
    constexpr Index most = (32 << 10) / (B * sizeof(T));
    const Index runs = (depth + most - 1) / most;
    for (Index run = 0; run < runs; ++run) {
        const Index first = depth * run / runs, count = depth * (run + 1) / runs - first;
        T* square = patch;
        for (Index column = 0; column < column_blocks; ++column)
            for (Index row = 0; row < row_blocks; ++row, square += B * B)
                multiply<Layout::by_columns>(B, rows + (row * panel_rows + first) * B, B, count,
                                             columns + (column * panel_rows + first) * B,
                                             T(run > 0), square);
    }
}

// A square of vectors, whose rows lie a block apart. Each round rotates the bits of (row, lane).
template <class T> RHOFLOW_INLINE void transpose_square(const T* from, T* to) {
    constexpr Index L = lanes<T>;
    Vector<T> rows[L], next[L];
    RHOFLOW_UNROLL
    for (Index i = 0; i < L; ++i) rows[i] = load(from + i * block_size<T>);
    RHOFLOW_UNROLL
    for (Index round = 1; round < L; round *= 2) {
        RHOFLOW_UNROLL
        for (Index i = 0; i < L / 2; ++i) {
            next[i] = every_other<0>(rows[2 * i], rows[2 * i + 1]);
            next[i + L / 2] = every_other<1>(rows[2 * i], rows[2 * i + 1]);
        }
        RHOFLOW_UNROLL
        for (Index i = 0; i < L; ++i) rows[i] = next[i];
    }
    RHOFLOW_UNROLL
    for (Index i = 0; i < L; ++i) store(to + i * block_size<T>, rows[i]);
}

template <class T> void transpose(const T* patch, Index row_blocks, Index column_blocks, T* out) {
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index rows = row_blocks * B, columns = column_blocks * B;
    for (Index column = 0; column < columns; column += L)
        for (Index row = 0; row < rows; row += L)
            transpose_square(patch + (column / B * rows + row) * B + column % B,
                             out + (row / B * columns + column) * B + row % B);
}

// `scale` multiplies the matrix by gain * patch + shift.
template <class T, class Entry>
void merge(Merge how, T* patch, Index depth, const Window<Entry> window, T gain, T shift) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const auto each = [=](auto body) RHOFLOW_INLINE_LAMBDA {
        const auto columns = std::size_t(window.columns);
        for (Index row = 0; row < window.rows; ++row) {
            Entry* entries = window.corner + row * window.stride;
            const auto part = [=](std::size_t at) {
                return patch + (at / B * depth + row) * B + at % B;
            };
            std::size_t at = 0;
            for (; at + L <= columns; at += L) body(part(at), entries + at);
            if (at == columns) continue;
            Entry rest[L] = {};
            for (std::size_t i = at; i < columns; ++i) rest[i - at] = entries[i];
            body(part(at), rest);
            for (std::size_t i = at; how != Merge::read && i < columns; ++i)
                entries[i] = rest[i - at];
        }
    };
    switch (how) {
    case Merge::assign: return each([](T* part, Entry* to) { load(part).store_unaligned(to); });
    case Merge::read:
        return each([](T* part, Entry* from) { store(part, V::load_unaligned(from)); });
    case Merge::add:
        return each(
            [](T* part, Entry* to) { (V::load_unaligned(to) + load(part)).store_unaligned(to); });
    case Merge::scale:
        return each([=](T* part, Entry* to) {
            (V::load_unaligned(to) * fma(load(part), V(gain), V(shift))).store_unaligned(to);
        });
    }
}

// Adds to the panel `sums` the product of `count` vectors, `stride` apart, with a patch.
template <class T>
void apply(const T* patch, Index depth, Index column_blocks, const T* vectors, Index count,
           Index stride, T* sums) {
    for (Index block = 0; block < column_blocks; ++block)
        multiply<Layout::by_rows>(count, vectors, stride, depth,
                                  patch + block * depth * block_size<T>, T(1),
                                  sums + block * count * block_size<T>);
}

// For one block of samples, out[unit][lane] is sqrt(mass) times sigma or its slope, and if
// `weighted` times a. A sample's rows are its inputs, and then 1 for its own output and 0 for the
// others. Scratch: as large as `out`.
template <class T>
void features(const Units<T>& units, bool slopes, bool weighted, const T* samples, T* scratch,
              T* out) {
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index stride = units.outputs + units.inputs, count = units.count;
    multiply<Layout::by_rows>(count, units.theta + units.outputs, stride, units.inputs, samples,
                              T(0), out);
    if (weighted)
        multiply<Layout::by_rows>(count, units.theta, stride, units.outputs,
                                  samples + units.inputs * B, T(0), scratch);
    with_activation(units.activation, [=, roots = units.roots](const auto sigma) {
        for (Index unit = 0; unit < count; ++unit) {
            const Both<Jet<T>> jets = jets_of(sigma, load_row(out + unit * B));
            RHOFLOW_UNROLL
            for (int half = 0; half < halves; ++half) {
                const Index at = unit * B + half * L;
                const Vector<T> feature =
                    (slopes ? jets[half].slope : jets[half].value) * roots[unit];
                store(out + at, weighted ? feature * load(scratch + at) : feature);
            }
        }
    });
}

} // namespace rhoflow::RHOFLOW_ISA
