// The tile kernel's stages for two things that only a gradient flow needs. Both keep their slopes.
//
// With `Gates`, a piecewise linear activation's pieces are not chosen by where z lies, so the
// velocity is smooth in theta even across a kink.
//
// The slope of tanh or the sigmoid usually follows from its value, and so loses its digits as the
// unit saturates. Over a time of 1e10 that error shows, so here the slope comes from the
// exponential itself.
#pragma once

#include "simd/tile.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns the mask of the lanes, in one half of a block, whose bits are set.
RHOFLOW_INLINE xsimd::batch_bool<double> lanes_of(GateBits bits, int half) {
    constexpr unsigned all = (1u << lanes<double>)-1;
    return xsimd::batch_bool<double>::from_mask((bits >> (half * lanes<double>)) & all);
}

// A gated activation, for one block on one tile. Its first knot is kept in registers, since ReLU
// has no other.
struct Gated {
    using V = Vector<double>;

    Gated(const Gates& gates, const Tile<double>& tile, Index block)
        : constant(gates.constant), slope(gates.slope), first_knot(gates.knots[0]),
          first_bend(gates.bends[0]), knots(gates.knots), bends(gates.bends),
          knot_count(gates.knot_count),
          open(gates.open + (block * gates.samples + tile.first_sample) * gates.knot_count) {}

    V constant, slope, first_knot, first_bend;
    const double *knots, *bends;
    Index knot_count;
    const GateBits* open;
};

// As the `activate` of select_activation.hpp. The offset `at` also says which sample's gates to
// read.
RHOFLOW_INLINE Both<Vector<double>> activate(const Gated& sigma, Both<Vector<double>> z,
                                             TileActivations<double> kept, Index at) {
    using V = Vector<double>;
    const GateBits* open = sigma.open + std::size_t(at) / block_size<double> * sigma.knot_count;
    Both<V> values{fma(sigma.slope, z[0], sigma.constant), fma(sigma.slope, z[1], sigma.constant)};
    Both<V> slopes{sigma.slope, sigma.slope};
    const auto add_hinge = [&](GateBits bits, V knot, V bend) RHOFLOW_INLINE_LAMBDA {
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const V added = select(lanes_of(bits, half), bend, zero<double>());
            slopes[half] += added;
            values[half] = fma(added, z[half] - knot, values[half]);
        }
    };
    add_hinge(open[0], sigma.first_knot, sigma.first_bend);
    for (Index k = 1; k < sigma.knot_count; ++k)
        add_hinge(open[k], V(sigma.knots[k]), V(sigma.bends[k]));
    RHOFLOW_UNROLL
    for (int half = 0; half < halves; ++half, at += lanes<double>)
        store(kept.values + at, values[half]), store(kept.slopes + at, slopes[half]);
    return values;
}

// This and `SaturatedSigmoid` have no `slope_at`, so a tile keeps their exact slopes.
struct SaturatedTanh {
    RHOFLOW_INLINE Jet<double> operator()(Vector<double> z) const {
        const Both<Vector<double>> found = tanh_with_slope(z);
        return {found[0], found[1], -2.0 * found[0] * found[1]};
    }
};

// Skips the upper vector of a block that has only spare lanes there. Those have no mass, and their
// velocity is not needed.
template <class Sigma> struct LowerHalf {
    RHOFLOW_INLINE Both<Jet<double>> operator()(Both<Vector<double>> z) const {
        return {Sigma{}(z[0]), {zero<double>(), zero<double>(), zero<double>()}};
    }
};

struct SaturatedSigmoid {
    RHOFLOW_INLINE Jet<double> operator()(Vector<double> z) const { return Sigmoid<double>{}(z); }
};

// Calls body(sigma) with the gated activation if there are gates, and otherwise with tanh or the
// sigmoid.
template <class Body>
RHOFLOW_INLINE void with_flow_activation(const Model<double>& model, const Tile<double>& tile,
                                         Index block, Body body) {
    if (model.activation.gates) return body(Gated(*model.activation.gates, tile, block));
    if (model.activation.function == Function::sigmoid) return body(SaturatedSigmoid{});
    if (model.activation.function != Function::tanh) unsupported_case();
    if (hints_for<double>(model, block, nullptr).narrow) return body(LowerHalf<SaturatedTanh>{});
    body(SaturatedTanh{});
}

inline void predict_for_flow(const Model<double>& model, const Tile<double>& tile, Range blocks,
                             TileActivations<double> first, Index kept_step, double* scratch,
                             double* partial) {
    sum_blocks(model.outputs, tile, blocks, first, kept_step, scratch, partial,
               [&](Index block, const TileActivations<double> kept) {
                   with_flow_activation(model, tile, block, [&](const auto& sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

inline void reactivate_for_flow(const Model<double>& model, const Tile<double>& tile, Index block,
                                const TileActivations<double> kept) {
    preactivate(model, tile, block, kept.values);
    with_flow_activation(model, tile, block, [&](const auto& sigma) {
        for (Index at = 0; at < tile.count * block_size<double>; at += block_size<double>)
            activate(sigma, load_row(kept.values + at), kept, at);
    });
}

// This is the plain pull-back. Told that the activation is piecewise, it reads the slopes that were
// kept, and does not work them out from the values.
inline void pull_back_for_flow(const Model<double>& model, const Tile<double>& tile, Index block,
                               const TileActivations<double> kept, const double* u,
                               PullBack columns, Write write, double* delta, double* velocity) {
    Model<double> piecewise = model;
    piecewise.activation.function = Function::piecewise;
    pull_back(piecewise, tile, block, kept, u, columns, write, delta, velocity);
}

template <class T> constexpr Stages<T> flow_stages() {
    if constexpr (is_single<T>) {
        return {};
    } else {
        return {predict_for_flow, reactivate_for_flow, pull_back_for_flow};
    }
}

} // namespace rhoflow::RHOFLOW_ISA
