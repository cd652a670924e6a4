// The one matrix product: a small matrix of scalars times a block of particles.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Where entry (row, k) of the scalar matrix lies: [row * stride + k] or [k * stride + row].
// `by_patterns` has a vector in each place of `by_columns`, and the block holds lane numbers: a
// term is then that lane of the vector, not a product. Its rows must fit one pass.
enum class Layout { by_rows, by_columns, by_patterns };

// What a caller may know that makes a product cheaper.
struct Hints {
    // The block's upper vector only repeats the last lane of its lower one, and so will the
    // result's.
    bool narrow = false;
    // Memory that will be wanted soon. It is fetched a little at a time, while the FMAs run.
    const void* ahead = nullptr;
    Index bytes_ahead = 0;
};

// Calls finish(each), where each(body) calls body(row, its sums) for the rows of this pass.
template <Layout layout, int Rows, int Halves, class T, class Finish>
RHOFLOW_INLINE void multiply_pass(const T* scalars, Index stride, Index depth, const T* block,
                                  Index first_row, std::uintptr_t& ahead, Index pace,
                                  Finish finish) {
    using V = Vector<T>;
    // Eight independent sums hide the latency of an FMA, so a pass of few rows splits its depth.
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

template <int Most, class Body> RHOFLOW_INLINE void with_constant(Index value, Body body) {
    if (value == Most) return body(std::integral_constant<int, Most>{});
    if constexpr (Most > 1) with_constant<Most - 1>(value, body);
}

template <Layout layout, int Halves, class T, class Finish>
__attribute__((noinline)) void multiply_passes(Index rows, const T* scalars, Index stride,
                                               Index depth, const T* block, const Hints& hints,
                                               const Finish& finish) {
    auto ahead = reinterpret_cast<std::uintptr_t>(hints.ahead ? hints.ahead : block);
    const Index terms = (rows + pass_rows - 1) / pass_rows * depth;
    const Index pace = hints.ahead ? lesser(hints.bytes_ahead / terms + 1, 64) : 0;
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

// For each row, the sums over k of scalars(row, k) * block[k][lane] go to `finish` in registers.
template <Layout layout, class T, class Finish>
RHOFLOW_INLINE void multiply_and(Index rows, const T* scalars, Index stride, Index depth,
                                 const T* block, const Hints& hints, const Finish& finish) {
    if (hints.narrow)
        return multiply_passes<layout, 1>(rows, scalars, stride, depth, block, hints, finish);
    multiply_passes<layout, halves>(rows, scalars, stride, depth, block, hints, finish);
}

// The usual finish: out[row] = keep * out[row] + sums. With keep = 0, `out` is not read.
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

template <Layout layout, class T>
RHOFLOW_INLINE void multiply(Index rows, const T* scalars, Index stride, Index depth,
                             const T* block, T keep, T* out, const Hints& hints = {}) {
    multiply_and<layout>(rows, scalars, stride, depth, block, hints, Merged<T>{out, keep});
}

// For a product with a block of particles, after which `next`, of the same size, will be wanted.
template <class T>
RHOFLOW_INLINE Hints hints_for(const Model<T>& model, Index block, const T* next) {
    const Index row_bytes = model.parameters * Index(sizeof(T));
    const bool cached = model.width * row_bytes < (1 << 20);
    return {model.width - block * block_size<T> <= lanes<T>, cached ? nullptr : next,
            block_size<T> * row_bytes};
}

template <class T> void product(Index rows, const T* scalars, Index depth, const T* block, T* out) {
    multiply<Layout::by_rows>(rows, scalars, depth, depth, block, T(0), out);
}

} // namespace rhoflow::RHOFLOW_ISA
