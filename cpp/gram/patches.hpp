// Cuts a kernel matrix into patches. Of a symmetric one, only the upper triangle's count.
#pragma once

#include <cmath>

#include "parallel/matrix.hpp"
#include "parallel/tasks.hpp"
#include "simd/dispatch.hpp"
#include "simd/gram_kernels.hpp"

namespace rhoflow {

template <class T> const GramKernels<T>& gram_kernels() {
    return in_precision<T>(instruction_set().gram);
}

// A panel of `count` samples, whose row k is entry(sample, k). Spare lanes are 0.
template <class T, class Entry> Buffer<T> panel_of(Index count, Index depth, Entry entry) {
    const Index block = kernels<T>().block_size;
    Buffer<T> panel(round_up(count, block) * depth);
    parallel_for(ceil_divide(count, block), double(4 * depth * block), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b)
            for (Index lane = 0, sample = b * block; lane < block; ++lane, ++sample)
                for (Index k = 0; k < depth; ++k)
                    panel[(b * depth + k) * block + lane] =
                        sample < count ? T(entry(sample, k)) : 0;
    });
    return panel;
}

// The same for the rows of a matrix, and after them perhaps a 1.
template <class T> Buffer<T> panel_of(Matrix<T> x, bool one = false) {
    const Index block = kernels<T>().block_size, size = (x.columns + one) * block;
    Buffer<T> panel(ceil_divide(x.rows, block) * size);
    parallel_for(ceil_divide(x.rows, block), double(size), [&](Range own) {
        for (Index b = own.begin; b < own.end; ++b) {
            const Index used = std::min(block, x.rows - b * block);
            if (used < block) std::fill_n(&panel[b * size], size, T(0));
            kernels<T>().transpose(used, x.columns, x.data + b * block * x.columns, x.columns,
                                   &panel[b * size], block);
            if (one) std::fill_n(&panel[(b + 1) * size - block], used, T(1));
        }
    });
    return panel;
}

// In blocks.
struct Patch {
    Range rows, columns;

    Index row_blocks() const { return rows.end - rows.begin; }
    Index column_blocks() const { return columns.end - columns.begin; }
    Patch mirrored() const { return {columns, rows}; }
};

template <class T> class Patches {
  public:
    Patches(Index rows, Index columns, bool symmetric, Index side = 128)
        : rows(rows), columns(columns), symmetric(symmetric), block(kernels<T>().block_size),
          side(std::min(round_up(side, block), round_up(std::max(rows, columns), block))),
          down(ceil_divide(rows, this->side)), across(ceil_divide(columns, this->side)) {}

    Index count() const { return symmetric ? down * (down + 1) / 2 : down * across; }
    Index entries() const { return side * side; }

    Patch at(Index i, Index j) const { return {span(i, rows), span(j, columns)}; }

    // Row by row, and in a triangle from the last row up.
    Patch operator[](Index number) const {
        if (!symmetric) return at(number / across, number % across);
        const auto up = Index((std::sqrt(8 * double(number) + 1) - 1) / 2);
        return at(down - 1 - up, down - 1 - up + number - up * (up + 1) / 2);
    }

    template <class Entry> Window<Entry> window(Patch patch, Entry* matrix) const {
        const Index row = patch.rows.begin * block, column = patch.columns.begin * block;
        return {matrix + row * columns + column, std::min(rows, patch.rows.end * block) - row,
                std::min(columns, patch.columns.end * block) - column, columns};
    }

    template <class Entry>
    void merge(Merge how, Patch patch, T* values, Entry* matrix, T gain = 1, T shift = 0) const {
        const Index depth = patch.row_blocks() * block;
        if constexpr (std::is_same_v<T, Entry>) {
            gram_kernels<T>().merge(how, values, depth, window(patch, matrix), gain, shift);
        } else {
            gram_kernels<T>().merge_floats(how, values, depth, window(patch, matrix), gain, shift);
        }
    }

    // How to assign entries for good, in a matrix that starts on a cache line.
    Merge last_write() const {
        return rows * columns * sizeof(T) > (32 << 20) ? Merge::stream : Merge::assign;
    }

    // Copies a patch that is in the matrix, and in `values`, to the other side of the diagonal.
    template <class Entry>
    void mirror(Patch patch, const T* values, T* scratch, Entry* matrix) const {
        if (patch.rows.begin != patch.columns.begin) {
            gram_kernels<T>().turn_over(values, patch.row_blocks(), patch.column_blocks(), scratch);
            return merge(last_write(), patch.mirrored(), scratch, matrix);
        }
        const Window<Entry> square = window(patch, matrix);
        for (Index row = 1; row < square.rows; ++row) {
            const T* above =
                values + row / block * patch.row_blocks() * block * block + row % block;
            for (Index column = 0; column < row; ++column)
                square.corner[row * columns + column] = Entry(above[column * block]);
        }
    }

    const Index rows, columns;
    const bool symmetric;
    const Index block, side, down, across;

  private:
    Range span(Index number, Index size) const {
        return {number * side / block,
                std::min((number + 1) * side / block, ceil_divide(size, block))};
    }
};

// Has the system map a fresh matrix's pages, each by one thread: two that meet on a page both clear
// it.
template <class T> void map_pages(T* matrix, Index size) {
    constexpr Index run = (2 << 20) / sizeof(T), page = 4096 / sizeof(T);
    if (size < 2 * run) return;
    Tasks<T>(0).run(ceil_divide(size, run), 1e6, [&](Index task, T*) {
        for (Index at = task * run; at < std::min(size, (task + 1) * run); at += page)
            matrix[at] = 0;
    });
}

// Calls body(patch, the dot products of the two panels' samples in it).
template <class T, class Body>
void multiply_panels(const Patches<T>& patches, const T* rows, const T* columns, Index panel_rows,
                     Index depth, Tasks<T>& tasks, Body body) {
    const Index step = panel_rows * patches.block;
    tasks.run(patches.count(), double(2 * patches.entries() / patches.block * (depth + 8)),
              [&](Index number, T* values) {
                  const Patch patch = patches[number];
                  gram_kernels<T>().panel_product(rows + patch.rows.begin * step,
                                                  patch.row_blocks(),
                                                  columns + patch.columns.begin * step,
                                                  patch.column_blocks(), panel_rows, depth, values);
                  body(patch, values);
              });
}

// For a matrix that is a sum of many terms, of which fill(terms, matrix, nested) writes some. A
// small one has too few patches to share out, so pieces of the sum each fill a matrix of their own.
template <class T, class Fill>
void sum_into(const Patches<T>& patches, Index terms, T* out, Fill fill) {
    const Index size = patches.rows * patches.columns;
    const Index pieces =
        patches.count() > 16 ? 1 : pieces_for(std::min(terms / 512, (1 << 20) / size));
    if (pieces < 2) return map_pages(out, size), fill({0, terms}, out, false);

    Buffer<T> shares(pieces * size, T(0));
    Tasks<T>(0).run(pieces, double(size * terms / pieces), [&](Index piece, T*) {
        fill(piece_of(terms, pieces, piece), &shares[piece * size], true);
    });
    parallel_for(size, double(pieces), [&](Range own) {
        std::copy(&shares[own.begin], shares.data() + own.end, out + own.begin);
        for (Index piece = 1; piece < pieces; ++piece)
            for (Index at = own.begin; at < own.end; ++at) out[at] += shares[piece * size + at];
    });
}

} // namespace rhoflow
