// Patches of a Gram matrix: products of panels, transposes, merging into the matrix, and the
// features of a finite network. gram_kernels.hpp explains the layouts and documents the arguments.
#pragma once

#include "simd/gram_kernels.hpp"
#include "simd/multiply.hpp"
#include "simd/select_activation.hpp"
#include "simd/transpose.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T>
void panel_product(const T* rows, Index row_blocks, const T* columns, Index column_blocks,
                   Index panel_rows, Index depth, T* patch) {
    constexpr Index B = block_size<T>;
    // The depth is cut into runs, so that a block of columns stays in the first-level cache while
    // all the blocks of rows are multiplied by it.
    constexpr Index most = machine::first_level_cache / (B * sizeof(T));
    const Index runs = (depth + most - 1) / most;
    for (Index run = 0; run < runs; ++run) {
        const Index first = depth * run / runs, count = depth * (run + 1) / runs - first;
        T* square = patch;
        for (Index column = 0; column < column_blocks; ++column)
            for (Index row = 0; row < row_blocks; ++row, square += B * B)
                multiply<Layout::by_columns>(B, rows + (row * panel_rows + first) * B, B, count,
                                             columns + (column * panel_rows + first) * B,
                                             run > 0 ? T(1) : T(0), square);
    }
}

template <class T>
void transpose_patch(const T* patch, Index row_blocks, Index column_blocks, T* out) {
    constexpr Index B = block_size<T>;
    for (Index column = 0; column < column_blocks; ++column)
        for (Index row = 0; row < row_blocks; ++row)
            transpose(B, B, patch + (column * row_blocks + row) * B * B, B,
                      out + (row * column_blocks + column) * B * B, B);
}

template <class T, class Entry>
void merge(Merge how, T* patch, Index depth, const Window<Entry> window, T gain, T shift) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    // Calls body(a vector of the patch, the matrix's entries there). The last few entries of a row
    // go through a copy, so that nothing beyond the window is touched.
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
            alignas(vector_alignment) Entry rest[L] = {};
            for (std::size_t i = at; i < columns; ++i) rest[i - at] = entries[i];
            body(part(at), rest);
            if (how == Merge::read) continue;
            for (std::size_t i = at; i < columns; ++i) entries[i] = rest[i - at];
        }
    };
    switch (how) {
    case Merge::stream: // possible only if every row is whole cache lines
        if constexpr (std::is_same_v<T, Entry>) {
            if ((window.stride | window.columns) * sizeof(T) % machine::cache_line == 0)
                return each([](T* part, T* to) { stream(to, load(part)); }), end_streaming();
        }
        [[fallthrough]];
    case Merge::assign: return each([](T* part, Entry* to) { load(part).store_unaligned(to); });
    case Merge::read:
        return each([](T* part, Entry* from) { store(part, V::load_unaligned(from)); });
    case Merge::add:
        return each([=](T* part, Entry* to) {
            fma(V(gain), load(part), V::load_unaligned(to)).store_unaligned(to);
        });
    case Merge::scale:
        return each([=](T* part, Entry* to) {
            (V::load_unaligned(to) * fma(load(part), V(gain), V(shift))).store_unaligned(to);
        });
    }
}

template <class T>
void apply(const T* patch, Index depth, Index column_blocks, const T* vectors, Index count,
           Index stride, T* sums) {
    for (Index block = 0; block < column_blocks; ++block)
        multiply<Layout::by_rows>(count, vectors, stride, depth,
                                  patch + block * depth * block_size<T>, T(1),
                                  sums + block * count * block_size<T>);
}

template <class T>
void features(const Units<T>& units, InnerFactor factor, const T* samples, T* scratch, T* plain,
              T* weighted, Index blocks) {
    using Lane = xsimd::as_unsigned_integer_t<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index outputs = units.outputs, stride = outputs + units.inputs, end = units.count * B;
    const bool slopes = factor == InnerFactor::slope;
    // The scratch gets z and then sqrt(mass) sigma'. If there is no `plain` and the values are
    // wanted, they take the slopes' place there.
    multiply<Layout::by_rows>(units.count, units.theta + outputs, stride, units.inputs, samples,
                              T(0), scratch);
    plain = plain ? plain : scratch;
    with_activation(units.activation, [=, roots = units.root_masses](const auto sigma) {
        for (Index row = 0; row < end; row += B) {
            const Both<Jet<T>> jets = jets_of(sigma, load_row(scratch + row));
            const Vector<T> root(roots[row / B]);
            RHOFLOW_UNROLL
            for (int half = 0; half < halves; ++half) {
                store(scratch + row + half * L, jets[half].slope * root);
                if (plain != scratch || !slopes)
                    store(plain + row + half * L, jets[half].value * root);
            }
        }
    });
    if (!weighted) return;
    for (Index block = 0; block < blocks; ++block, weighted += end) {
        multiply<Layout::by_rows>(units.count, units.theta, stride, outputs,
                                  units.own_output + block * outputs * B, T(0), weighted);
        // Multiply each lane's a by its sample's factor. One vector of samples spreads over
        // `outputs` vectors of the result.
        for (Index half = 0, vector = block * halves; half < halves; ++half, ++vector) {
            alignas(vector_alignment) Lane sources[L];
            for (Index lane = 0; lane < L; ++lane)
                sources[lane] = Lane((vector * L + lane) / outputs % L);
            const auto order = xsimd::batch<Lane>::load_aligned(sources);
            const T* from = (slopes ? scratch : plain) + vector / outputs * L;
            T* to = weighted + half * L;
            for (Index row = 0; row < end; row += B)
                store(to + row, load(to + row) * swizzle(load(from + row), order));
        }
    }
}

} // namespace rhoflow::RHOFLOW_ISA
