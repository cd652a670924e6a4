#include "simd/maths.hpp"
#include "simd/multiply.hpp"
#include "simd/natural_kernels.hpp"

namespace rhoflow::RHOFLOW_ISA {

namespace {

using V = Vector<double>;
constexpr Index B = block_size<double>, L = lanes<double>;

// Entries (i, j) and (j, i) go through the same operations, so the squares stay exactly symmetric.
template <int Rows> RHOFLOW_INLINE void update_rows(const InverseUpdate u, Index first) {
    V dots[Rows][2], own[Rows][4];
    for (int i = 0; i < Rows; ++i) {
        dots[i][0] = dots[i][1] = zero<double>();
        own[i][0] = V(u.first[first + i]), own[i][1] = V(u.second[first + i]);
        own[i][2] = V(u.vectors[0][first + i]), own[i][3] = V(u.vectors[1][first + i]);
    }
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

void update_inverse(const InverseUpdate& update, Range rows) {
    constexpr int at_once = pass_rows == 8 ? 4 : 2;
    Index row = rows.begin;
    for (; row + at_once <= rows.end; row += at_once) update_rows<at_once>(update, row);
    for (; row < rows.end; ++row) update_rows<1>(update, row);
}

// log cosh y = |y| - log(1 + |tanh y|), so one logarithm of a product serves all the samples.
void add_sources(const double* x, Index count, Index depth, const double* weights, bool linear,
                 double* y, double* sums) {
    multiply<Layout::by_rows>(count, x, depth, depth, weights, 0.0, y);
    for (Index lane = 0; !linear && lane < B; lane += L) {
        V sizes = zero<double>(), product(1.0), squares = zero<double>();
        for (Index at = lane; at < count * B; at += B) {
            const V source = load(y + at), phi = hyperbolic_tangent(source);
            store(y + at, phi);
            sizes += abs(source), product = fma(product, abs(phi), product),
                                  squares = fma(phi, phi, squares);
        }
        double* last = sums + depth * B + lane;
        store(last, load(last) + (sizes - log(product))), store(last + B, load(last + B) + squares);
    }
    multiply<Layout::by_columns>(depth, x, depth, count, y, 1.0, sums);
}

} // namespace

extern constexpr NaturalKernels natural{.update_inverse = update_inverse,
                                        .add_sources = add_sources};

} // namespace rhoflow::RHOFLOW_ISA
