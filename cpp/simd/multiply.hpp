// The one matrix product of the core: a small matrix of scalars times a matrix that is a block
// wide.
//
//     sums[row][lane] = sum over k < depth of scalars(row, k) * block[k][lane]
//
// A *pass* works out up to `pass_rows` rows, whose sums stay in registers. It then hands them to a
// *finish*, which may store them or go on to use them. Most callers want `multiply`, near the end.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// How the matrix of scalars is stored.
enum class Layout {
    by_rows,    // entry (row, k) lies at [row * stride + k]
    by_columns, // entry (row, k) lies at [k * stride + row]
    // As `by_columns`, but each entry is a vector, and the block holds lane numbers. A term is then
    // that lane of the vector, and not a product; see signs.hpp. The rows must fit one pass.
    by_patterns
};

// What a caller may know that makes a product cheaper.
struct Hints {
    // The block's upper vector has only spare lanes, which repeat the last lane of its lower one.
    // So only the lower half is multiplied, and the result's upper half is filled in the same way.
    bool narrow = false;
    // Memory that will be wanted soon. It is fetched a little at a time, while the FMAs run.
    const void* ahead = nullptr;
    Index bytes_ahead = 0;
};

// Works out `Rows` rows for the first `Halves` vectors of the block. It ends by calling
// finish(each), where each(body) calls body(row, its sums) for every row of the pass. Each term
// moves the address `ahead` on by `pace` bytes, and prefetches it.
template <Layout layout, int Rows, int Halves, class T, class Finish>
RHOFLOW_INLINE void multiply_pass(const T* scalars, Index stride, Index depth, const T* block,
                                  Index first_row, std::uintptr_t& ahead, Index pace,
                                  Finish finish) {
    using V = Vector<T>;
    // It takes eight independent sums to hide the latency of an FMA. So a pass of few rows deals
    // its terms out in turn to several sums for each row.
    constexpr int ways = Rows == 1 ? 4 : Rows < 4 ? 2 : 1;
    Both<V> sums[ways][Rows];
    RHOFLOW_UNROLL
    for (int i = 0; i < ways * Rows; ++i) sums[i / Rows][i % Rows] = {zero<T>(), zero<T>()};

    const auto add_term = [&](Index k, int way) RHOFLOW_INLINE_LAMBDA {
        const Both<V> terms = load_row(block + k * block_size<T>);
        __builtin_prefetch(reinterpret_cast<const void*>(ahead += pace), 0, 2);
        RHOFLOW_UNROLL
        for (int row = 0; row < Rows; ++row) {
            const Index at = layout == Layout::by_rows ? row * stride + k : k * stride + row;
            RHOFLOW_UNROLL
            for (int half = 0; half < Halves; ++half) {
                V& sum = sums[way][row][half];
                if constexpr (layout == Layout::by_patterns) {
                    using Lane = xsimd::as_unsigned_integer_t<T>;
                    sum += swizzle(load(scalars + at * lanes<T>),
                                   xsimd::bitwise_cast<Lane>(terms[half]));
                } else {
                    sum = fma(V(scalars[at]), terms[half], sum);
                }
            }
        }
    };
    Index k = 0;
    for (; k + ways <= depth; k += ways) {
        RHOFLOW_UNROLL
        for (int way = 0; way < ways; ++way) add_term(k + way, way);
    }
    for (; k < depth; ++k) add_term(k, 0);

    finish([&](auto body) RHOFLOW_INLINE_LAMBDA {
        RHOFLOW_UNROLL
        for (int row = 0; row < Rows; ++row) {
            Both<V> sum = sums[0][row];
            RHOFLOW_UNROLL
            for (int i = halves; i < ways * halves; ++i)
                sum[i % halves] += sums[i / halves][row][i % halves];
            if constexpr (Halves == 1) sum[1] = last_lane<T>(sum[0]);
            body(first_row + row, sum);
        }
    });
}

// Calls body(value as a compile-time constant), for a value from 1 to `Most`.
template <int Most, class Body> RHOFLOW_INLINE void with_constant(Index value, Body body) {
    if (value == Most) return body(std::integral_constant<int, Most>{});
    if constexpr (Most > 1) with_constant<Most - 1>(value, body);
}

// Cuts the rows into passes, and spreads the prefetching evenly over all their terms.
template <Layout layout, int Halves, class T, class Finish>
__attribute__((noinline)) void multiply_passes(Index rows, const T* scalars, Index stride,
                                               Index depth, const T* block, const Hints& hints,
                                               const Finish& finish) {
    auto ahead = reinterpret_cast<std::uintptr_t>(hints.ahead ? hints.ahead : block);
    const Index terms = (rows + pass_rows - 1) / pass_rows * depth;
    const Index pace =
        hints.ahead ? min_index(hints.bytes_ahead / terms + 1, machine::cache_line) : 0;
    for (Index first = 0; first < rows;) {
        // The last two passes share their rows evenly, so that neither is short.
        const Index left = rows - first;
        const Index taken = left <= pass_rows      ? left
                            : left < 2 * pass_rows ? (left + 1) / 2
                                                   : pass_rows;
        with_constant<pass_rows>(taken, [&](auto count) RHOFLOW_INLINE_LAMBDA {
            multiply_pass<layout, count(), Halves>(scalars, stride, depth, block, first, ahead,
                                                   pace, finish);
        });
        scalars += layout == Layout::by_rows ? taken * stride : taken;
        first += taken;
    }
}

// Works out the product, and hands its sums to `finish` while they are still in registers.
template <Layout layout, class T, class Finish>
RHOFLOW_INLINE void multiply_and(Index rows, const T* scalars, Index stride, Index depth,
                                 const T* block, const Hints& hints, const Finish& finish) {
    if (hints.narrow)
        return multiply_passes<layout, 1>(rows, scalars, stride, depth, block, hints, finish);
    multiply_passes<layout, halves>(rows, scalars, stride, depth, block, hints, finish);
}

// The usual finish, which writes out[row] = keep * out[row] + sums. With keep = 0, `out` is not
// read.
template <class T> struct Merged {
    T* out;
    T keep;

    template <class Each> RHOFLOW_INLINE void operator()(Each each) const {
        using V = Vector<T>;
        const auto write = [&](auto result) RHOFLOW_INLINE_LAMBDA {
            each([&](Index row, Both<V> sums) RHOFLOW_INLINE_LAMBDA {
                T *low = out + row * block_size<T>, *high = low + lanes<T>;
                store(low, result(low, sums[0])), store(high, result(high, sums[1]));
            });
        };
        if (keep == 0) return write([](T*, V sum) RHOFLOW_INLINE_LAMBDA { return sum; });
        if (keep == 1)
            return write([](T* old, V sum) RHOFLOW_INLINE_LAMBDA { return load(old) + sum; });
        write([&](T* old, V sum) RHOFLOW_INLINE_LAMBDA { return fma(V(keep), load(old), sum); });
    }
};

// Writes out = keep * out + scalars * block, where `out` is [row][lane].
template <Layout layout, class T>
RHOFLOW_INLINE void multiply(Index rows, const T* scalars, Index stride, Index depth,
                             const T* block, T keep, T* out, const Hints& hints = {}) {
    multiply_and<layout>(rows, scalars, stride, depth, block, hints, Merged<T>{out, keep});
}

// Returns the `keep` with which a product assigns or adds.
template <class T> RHOFLOW_INLINE T keep_for(Write write) {
    return write == Write::add ? T(1) : T(0);
}

// Returns the hints for a product with one of a model's blocks. `next` is an array as large as a
// block's parameters that will be wanted afterwards, or null.
template <class T>
RHOFLOW_INLINE Hints hints_for(const Model<T>& model, Index block, const T* next) {
    const Index particle_bytes = model.parameters * Index(sizeof(T));
    const bool cached = model.width * particle_bytes < machine::cached_particles;
    return {model.width - block * block_size<T> <= lanes<T>, cached ? nullptr : next,
            block_size<T> * particle_bytes};
}

// The plain product, for `Kernels::product`.
template <class T> void product(Index rows, const T* scalars, Index depth, const T* block, T* out) {
    multiply<Layout::by_rows>(rows, scalars, depth, depth, block, T(0), out);
}

} // namespace rhoflow::RHOFLOW_ISA
