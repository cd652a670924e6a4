// The one matrix product: a small matrix of scalars times a block of particles.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Where entry (row, k) of the scalar matrix lies: [row * stride + k] or [k * stride + row].
enum class Layout { by_rows, by_columns };

template <Layout layout, int Rows, class T>
RHOFLOW_INLINE void multiply_pass(const T* scalars, Index stride, Index depth, const T* block,
                                  T keep, T* out) {
    using V = Vector<T>;
    // Eight independent sums hide the latency of an FMA, so a pass of few rows splits its depth.
    constexpr int ways = Rows == 1 ? 4 : Rows < 4 ? 2 : 1;
    V sums[ways][Rows][halves];
    RHOFLOW_UNROLL
    for (int i = 0; i < ways * Rows; ++i)
        sums[i / Rows][i % Rows][0] = sums[i / Rows][i % Rows][1] = zero<T>();

    const auto add_term = [&](Index k, int way) RHOFLOW_INLINE_LAMBDA {
        const V low = load(block + k * block_size<T>);
        const V high = load(block + k * block_size<T> + lanes<T>);
        RHOFLOW_UNROLL
        for (int row = 0; row < Rows; ++row) {
            const V scalar(
                scalars[layout == Layout::by_rows ? row * stride + k : k * stride + row]);
            sums[way][row][0] = fma(scalar, low, sums[way][row][0]);
            sums[way][row][1] = fma(scalar, high, sums[way][row][1]);
        }
    };
    Index k = 0;
    for (; k + ways <= depth; k += ways) {
        RHOFLOW_UNROLL
        for (int way = 0; way < ways; ++way) add_term(k + way, way);
    }
    for (; k < depth; ++k) add_term(k, 0);

    const auto for_each_sum = [&](auto write) RHOFLOW_INLINE_LAMBDA {
        RHOFLOW_UNROLL
        for (int i = 0; i < Rows * halves; ++i) {
            V sum = sums[0][i / halves][i % halves];
            RHOFLOW_UNROLL
            for (int way = 1; way < ways; ++way) sum += sums[way][i / halves][i % halves];
            write(out + i * lanes<T>, sum);
        }
    };
    if (keep == 0) {
        for_each_sum([](T* to, V sum) RHOFLOW_INLINE_LAMBDA { store(to, sum); });
    } else if (keep == 1) {
        for_each_sum([](T* to, V sum) RHOFLOW_INLINE_LAMBDA { store(to, load(to) + sum); });
    } else {
        for_each_sum([&](T* to, V sum)
                         RHOFLOW_INLINE_LAMBDA { store(to, fma(V(keep), load(to), sum)); });
    }
}

template <Layout layout, int Most, class T>
RHOFLOW_INLINE void multiply_few(Index rows, const T* scalars, Index stride, Index depth,
                                 const T* block, T keep, T* out) {
    if (rows == Most) return multiply_pass<layout, Most>(scalars, stride, depth, block, keep, out);
    if constexpr (Most > 1)
        multiply_few<layout, Most - 1>(rows, scalars, stride, depth, block, keep, out);
}

// out[row][lane] = keep * out[row][lane] + sum over k of scalars(row, k) * block[k][lane].
// With keep = 0, `out` is not read.
template <Layout layout, class T>
__attribute__((noinline)) void multiply(Index rows, const T* scalars, Index stride, Index depth,
                                        const T* block, T keep, T* out) {
    while (rows > 0) {
        // The last two passes share their rows evenly, so that neither is short.
        const Index taken = rows <= pass_rows      ? rows
                            : rows < 2 * pass_rows ? (rows + 1) / 2
                                                   : pass_rows;
        multiply_few<layout, pass_rows>(taken, scalars, stride, depth, block, keep, out);
        scalars += layout == Layout::by_rows ? taken * stride : taken;
        out += taken * block_size<T>;
        rows -= taken;
    }
}

template <class T> void product(Index rows, const T* scalars, Index depth, const T* block, T* out) {
    multiply<Layout::by_rows>(rows, scalars, depth, depth, block, T(0), out);
}

} // namespace rhoflow::RHOFLOW_ISA
