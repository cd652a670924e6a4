// The tile kernel's stages for two things that only a flow needs. Both keep their slopes.
//
// With `Gates`, a piecewise linear activation's pieces are not chosen by where z lies, so the
// velocity is smooth in theta even across a kink.
//
// The slope of tanh or the sigmoid usually follows from its value, which loses its digits as the
// unit saturates. Over a time of 1e10 that shows, so here it comes from the exponential itself.
#pragma once

#include "simd/tile.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The lanes of one vector of a block whose bits are set.
RHOFLOW_INLINE xsimd::batch_bool<double> lanes_of(GateBits bits, int half) {
    constexpr unsigned all = (1u << lanes<double>)-1;
    return xsimd::batch_bool<double>::from_mask((bits >> (half * lanes<double>)) & all);
}

// The activation for one block on one tile. Its first knot is kept in registers, as ReLU has no
// other.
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

RHOFLOW_INLINE Both<Vector<double>> activate(const Gated& sigma, Both<Vector<double>> z,
                                             Activity<double> kept, Index at) {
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

struct SaturatedTanh {
    RHOFLOW_INLINE Jet<double> operator()(Vector<double> z) const {
        const Both<Vector<double>> found = tanh_with_slope(z);
        return {found[0], found[1], -2.0 * found[0] * found[1]};
    }
};

// For a block whose upper vector has only spare lanes, which have no mass and need no force.
template <class Sigma> struct LowerHalf {
    RHOFLOW_INLINE Both<Jet<double>> operator()(Both<Vector<double>> z) const {
        return {Sigma{}(z[0]), {zero<double>(), zero<double>(), zero<double>()}};
    }
};

struct SaturatedSigmoid {
    RHOFLOW_INLINE Jet<double> operator()(Vector<double> z) const { return Sigmoid<double>{}(z); }
};

template <class Body>
RHOFLOW_INLINE void with_flow_activation(const Model<double>& model, const Tile<double>& tile,
                                         Index block, Body body) {
    if (model.activation.gates) return body(Gated(*model.activation.gates, tile, block));
    if (model.activation.function == Function::sigmoid) return body(SaturatedSigmoid{});
    if (hints_for<double>(model, block, nullptr).narrow) return body(LowerHalf<SaturatedTanh>{});
    body(SaturatedTanh{});
}

inline void predict_for_flow(const Model<double>& model, const Tile<double>& tile, Range blocks,
                             Activity<double> first, Index activity_step, double* scratch,
                             double* partial) {
    sum_blocks(model.outputs, tile, blocks, first, activity_step, scratch, partial,
               [&](Index block, const Activity<double> kept) {
                   with_flow_activation(model, tile, block, [&](const auto& sigma) {
                       activate_and_add(sigma, model, tile, block, kept, scratch);
                   });
               });
}

inline void reactivate_for_flow(const Model<double>& model, const Tile<double>& tile, Index block,
                                const Activity<double> kept) {
    preactivate(model, tile, block, kept.values);
    with_flow_activation(model, tile, block, [&](const auto& sigma) {
        for (Index at = 0; at < tile.count * block_size<double>; at += block_size<double>)
            activate(sigma, load_row(kept.values + at), kept, at);
    });
}

// The plain pull-back, told to read the slopes that were kept, as it does for any piecewise
// function.
inline void pull_back_for_flow(const Model<double>& model, const Tile<double>& tile, Index block,
                               const Activity<double> kept, const double* u, bool inner,
                               bool accumulate, double* delta, double* velocity) {
    Model<double> piecewise = model;
    piecewise.activation.function = Function::piecewise;
    pull_back(piecewise, tile, block, kept, u, inner, accumulate, delta, velocity);
}

template <class T> constexpr Stages<T> flow_stages() {
    if constexpr (is_single<T>) {
        return {};
    } else {
        return {predict_for_flow, reactivate_for_flow, pull_back_for_flow};
    }
}

} // namespace rhoflow::RHOFLOW_ISA
