// The tile kernel's two products with a tile's inputs x, which may be dense or lists of nonzeros.
//
// A product by indices adds its terms in the order in which a full pass of the dense product does,
// and only leaves out the zeros.
#pragma once

#include "simd/multiply.hpp"

namespace rhoflow::RHOFLOW_ISA {

// As `multiply_and`, for a sparse matrix of scalars. With `skips_empty_rows`, the finish is not
// given the rows that have no entries.
template <class T, class Finish>
__attribute__((noinline)) void multiply_by_indices(Index rows, const SparseRows<T> scalars,
                                                   const T* block, bool narrow,
                                                   bool skips_empty_rows, const Finish& finish) {
    using V = Vector<T>;
    finish([&](auto body) RHOFLOW_INLINE_LAMBDA {
        for (Index row = 0; row < rows; ++row) {
            const Index begin = scalars.starts[row], end = scalars.starts[row + 1];
            if (skips_empty_rows && begin == end) continue;
            Both<V> sum{zero<T>(), zero<T>()};
            for (Index at = begin; at < end; ++at) {
                const V value(scalars.entries[at].value);
                const Both<V> terms = load_row(block + scalars.entries[at].column * block_size<T>);
                sum = {fma(value, terms[0], sum[0]), fma(value, terms[1], sum[1])};
            }
            if (narrow) sum[1] = last_lane<T>(sum[0]);
            body(row, sum);
        }
    });
}

// Hands x times `block`, which has a row for each input, to a finish of multiply.hpp. The product
// has a row for each sample.
template <class T, class Finish>
RHOFLOW_INLINE void multiply_inputs_and(const Tile<T>& tile, Index inputs, const T* block,
                                        const Hints& hints, const Finish& finish) {
    if (!tile.x)
        return multiply_by_indices(tile.count, tile.by_sample, block, hints.narrow, false, finish);
    multiply_and<Layout::by_rows>(tile.count, tile.x, tile.x_stride, inputs, block, hints, finish);
}

// Writes or adds the sum over the samples of x_s delta_s to `out`, which has a row for each input.
template <class T>
RHOFLOW_INLINE void pull_back_inputs(const Tile<T>& tile, Index inputs, const T* delta, Write write,
                                     T* out, const Hints& hints) {
    const Merged<T> finish{out, keep_for<T>(write)};
    if (!tile.x)
        return multiply_by_indices(inputs, tile.by_input, delta, hints.narrow, write == Write::add,
                                   finish);
    multiply_and<Layout::by_columns>(inputs, tile.x, tile.x_stride, tile.count, delta, hints,
                                     finish);
}

} // namespace rhoflow::RHOFLOW_ISA
