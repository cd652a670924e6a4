// The adaptive natural gradient's update of its inverse Fisher matrix; see `InverseUpdate`.
//
// The update and both products take one pass over the matrix, of which only half is stored.
#pragma once

#include "simd/natural_kernels.hpp"
#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Works on `Rows` rows from number `first` on. The two vectors are called g and v. Entries (i, j)
// and (j, i) go through the same operations, so the squares on the diagonal stay exactly symmetric.
template <int Rows> RHOFLOW_INLINE void update_rows(const InverseUpdate u, Index first) {
    using V = Vector<double>;
    constexpr Index L = lanes<double>;
    V dots[Rows][2], own[Rows][4];
    for (int i = 0; i < Rows; ++i) {
        dots[i][0] = dots[i][1] = zero<double>();
        own[i][0] = V(u.first[first + i]), own[i][1] = V(u.second[first + i]);
        own[i][2] = V(u.vectors[0][first + i]), own[i][3] = V(u.vectors[1][first + i]);
    }
    // Updates one vector of each row, and adds the mirror images' terms to `with_g` and `with_v`.
    const auto update = [&](Index at, V& with_g, V& with_v) RHOFLOW_INLINE_LAMBDA {
        const V one = load(u.first + at), other = load(u.second + at), g = load(u.vectors[0] + at),
                v = load(u.vectors[1] + at);
        RHOFLOW_UNROLL
        for (int i = 0; i < Rows; ++i) {
            double* entries = u.matrix + (first + i) * u.stride + at;
            const V entry = fnma(own[i][1], other, fnma(own[i][0], one, u.scale * load(entries)));
            store(entries, entry);
            dots[i][0] = fma(entry, g, dots[i][0]), dots[i][1] = fma(entry, v, dots[i][1]);
            with_g = fma(entry, own[i][2], with_g), with_v = fma(entry, own[i][3], with_v);
        }
    };
    const Index square = first / diagonal_square * diagonal_square;
    for (Index at = 0; at < square; at += L) {
        V with_g = load(u.mirrored[0] + at), with_v = load(u.mirrored[1] + at);
        update(at, with_g, with_v);
        store(u.mirrored[0] + at, with_g), store(u.mirrored[1] + at, with_v);
    }
    V unused = zero<double>();
    for (Index at = square; at < square + diagonal_square; at += L) update(at, unused, unused);
    for (int i = 0; i < Rows; ++i)
        for (int which = 0; which < 2; ++which)
            u.products[which][first + i] = reduce_add(dots[i][which]);
}

inline void update_inverse(const InverseUpdate& update, Range rows) {
    constexpr int at_once = wide_pass_rows;
    Index row = rows.begin;
    for (; row + at_once <= rows.end; row += at_once) update_rows<at_once>(update, row);
    for (; row < rows.end; ++row) update_rows<1>(update, row);
}

} // namespace rhoflow::RHOFLOW_ISA
