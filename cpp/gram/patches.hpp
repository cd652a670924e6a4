// Cuts a Gram matrix into square patches, which threads work out one at a time in their own memory.
//
// Of a symmetric matrix, only the patches on and above the diagonal are worked out.
// simd/gram_kernels.hpp explains how a patch is stored.
#pragma once

#include <cmath>

#include "gram/panels.hpp"
#include "parallel/tasks.hpp"
#include "simd/gram_kernels.hpp"

namespace rhoflow {

template <class T> const GramKernels<T>& gram_kernels() {
    return in_precision<T>(instruction_set().gram);
}

// Where a patch lies in its matrix, counted in blocks.
struct Patch {
    Range rows, columns;

    Index row_blocks() const { return rows.end - rows.begin; }
    Index column_blocks() const { return columns.end - columns.begin; }
    Patch mirrored() const { return {columns, rows}; }
};

// The patches of a matrix that is (rows, columns).
template <class T> class Patches {
  public:
    // `side` is the length of a patch's side, before it is rounded to whole blocks.
    Patches(Index rows, Index columns, bool symmetric, Index side = 128)
        : rows(rows), columns(columns), symmetric(symmetric), block(kernels<T>().block_size),
          side(std::min(round_up(side, block), round_up(std::max(rows, columns), block))),
          down(ceil_divide(rows, this->side)), across(ceil_divide(columns, this->side)) {}

    // The number of patches that are worked out.
    Index count() const { return symmetric ? down * (down + 1) / 2 : down * across; }
    // The memory that one patch needs.
    Index entries() const { return side * side; }

    // Returns the patch that is i down and j across.
    Patch at(Index i, Index j) const { return {span(i, rows), span(j, columns)}; }

    // Returns a patch by its number, which is below `count()`. They are numbered row by row, and in
    // a symmetric matrix from the last row up.
    Patch operator[](Index number) const {
        if (!symmetric) return at(number / across, number % across);
        const auto up = Index((std::sqrt(8 * double(number) + 1) - 1) / 2);
        return at(down - 1 - up, down - 1 - up + number - up * (up + 1) / 2);
    }

    // Returns the entries of the matrix that a patch covers.
    template <class Entry> Window<Entry> window(Patch patch, Entry* matrix) const {
        const Index row = patch.rows.begin * block, column = patch.columns.begin * block;
        return {matrix + row * columns + column, std::min(rows, patch.rows.end * block) - row,
                std::min(columns, patch.columns.end * block) - column, columns};
    }

    // Merges a patch's values with the matrix, which may be in float32 even if the values are not.
    template <class Entry>
    void merge(Merge how, Patch patch, T* values, Entry* matrix, T gain = 1, T shift = 0) const {
        const Index depth = patch.row_blocks() * block;
        if constexpr (std::is_same_v<T, Entry>) {
            gram_kernels<T>().merge(how, values, depth, window(patch, matrix), gain, shift);
        } else {
            gram_kernels<T>().merge_floats(how, values, depth, window(patch, matrix), gain, shift);
        }
    }

    // Returns how to assign entries that will not be touched again. The matrix must start on a
    // cache line.
    Merge last_write() const {
        return rows * columns * Index(sizeof(T)) > machine::streamed_matrix ? Merge::stream
                                                                            : Merge::assign;
    }

    // Copies a patch to the other side of the diagonal. It must already be in the matrix, and also
    // in `values`. Scratch: one patch.
    template <class Entry>
    void mirror(Patch patch, const T* values, T* scratch, Entry* matrix) const {
        if (patch.rows.begin != patch.columns.begin) {
            gram_kernels<T>().transpose_patch(values, patch.row_blocks(), patch.column_blocks(),
                                              scratch);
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
    const Index block, side;  // the entries along a block, and along a patch
    const Index down, across; // the number of patches each way

  private:
    Range span(Index number, Index size) const {
        return {number * side / block,
                std::min((number + 1) * side / block, ceil_divide(size, block))};
    }
};

// Makes the system map a fresh matrix's pages now, each from one thread. Two threads that first
// touch a page at the same time would both clear it.
template <class T> void map_pages(T* matrix, Index size) {
    constexpr Index run = machine::huge_page / sizeof(T), page = machine::page / sizeof(T);
    constexpr double clearing_work = 1e6;
    if (size < 2 * run) return;
    Tasks<T>(0).run(ceil_divide(size, run), clearing_work, [&](Index task, T*) {
        for (Index at = task * run; at < std::min(size, (task + 1) * run); at += page)
            matrix[at] = 0;
    });
}

// Calls body(patch, values) for each patch, where the values are the dot products of the samples of
// two panels, over the first `depth` of their `panel_rows` rows. The tasks' scratch must hold a
// patch.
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

// Writes a matrix that is a sum of many terms. fill(a range of terms, matrix, nested) must write
// the sum of those terms, and `nested` tells it that it runs within a task. A large matrix is
// filled by one call. A small one has too few patches to share among threads, so the terms are cut
// into pieces, each fills a matrix of its own, and those are added in order.
template <class T, class Fill>
void sum_into(const Patches<T>& patches, Index terms, T* out, Fill fill) {
    const Index size = patches.rows * patches.columns;
    constexpr Index enough_patches = 16, least_terms = 512; // the second is for one piece
    constexpr Index most_entries = 1 << 20;                 // in all the pieces' matrices
    const Index pieces = patches.count() > enough_patches
                             ? 1
                             : pieces_for(std::min(terms / least_terms, most_entries / size));
    if (pieces < 2) {
        map_pages(out, size);
        return fill({0, terms}, out, false);
    }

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
