// The tile kernel's stages, differentiated along a direction (da, dw, db) in the particles.
//
// They give products with the Jacobian, the Gauss-Newton matrix and the Hessian:
//
//   dz = dw . x + db,   df = alpha sum_i m_i (da sigma + a sigma' dz),   du = -(d2loss/df2) df,
//   dv_a = E[du sigma + u sigma' dz],   dv_w = E[((du . a + u . da) sigma' + u . a sigma'' dz) x].
//
// Predictions and residuals have twice as many rows: the outputs, and then their changes.
#pragma once

#include "simd/tile.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns one block of the direction.
template <class T> RHOFLOW_INLINE const T* direction_of(const Model<T>& model, Index block) {
    return model.direction + block * model.parameters * block_size<T>;
}

// Writes z to `kept.values` and dz to `kept.z_changes`. A radial unit changes by its value times dw
// . (x - w) / scale^2, so that factor takes the place of dz.
template <class T>
void preactivate_tangent(const Model<T>& model, const Tile<T>& tile, Index block,
                         TileActivations<T> kept) {
    constexpr Index B = block_size<T>;
    const T *w = inner_weights(model, block), *dw = direction_of(model, block) + model.outputs * B;
    preactivate(model, tile, block, kept.values);
    multiply_inputs_and(tile, model.inputs, dw,
                        hints_for(model, block, direction_of(model, block + 1)),
                        Merged<T>{kept.z_changes, 0});
    if (model.activation.function != Function::radial) return;
    for (Index lane = 0; lane < B; lane += lanes<T>) {
        Vector<T> w_dot_dw = zero<T>();
        for (Index at = lane; at < model.dim * B; at += B)
            w_dot_dw = fma(load(w + at), load(dw + at), w_dot_dw);
        for (Index at = lane; at < tile.count * B; at += B)
            store(kept.z_changes + at,
                  (load(kept.z_changes + at) - w_dot_dw) * model.activation.precision);
    }
}

// Replaces one kept block row of z by sigma(z), keeps what the pull-back needs, and returns the
// jets.
template <class Sigma, class T>
RHOFLOW_INLINE Both<Jet<T>> activate_tangent(const Sigma& sigma, TileActivations<T> kept,
                                             Index at) {
    const Both<Jet<T>> jets = jets_of(sigma, load_row(kept.values + at));
    RHOFLOW_UNROLL
    for (int half = 0; half < halves; ++half, at += lanes<T>) {
        store(kept.values + at, jets[half].value);
        if constexpr (!SlopeFromValue<Sigma>) {
            store(kept.slopes + at, jets[half].slope);
            store(kept.slope_changes + at, jets[half].curvature * load(kept.z_changes + at));
        }
    }
    return jets;
}

// Returns sigma''(z) dz for the vector that was kept at the offset `at`.
template <Curved Sigma, class T>
RHOFLOW_INLINE Vector<T> slope_change_of(TileActivations<T> kept, Index at) {
    if constexpr (SlopeFromValue<Sigma>) {
        return Sigma::curvature_at(load(kept.values + at)) * load(kept.z_changes + at);
    } else {
        return load(kept.slope_changes + at);
    }
}

// As `activate_and_add`, and it adds the block's share of df to the second half of `sums`.
template <class Sigma, class T>
void activate_and_add_tangent(const Sigma sigma, const Model<T>& model, const Tile<T>& tile,
                              Index block, const TileActivations<T> kept, T* sums) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index count = tile.count;
    const auto add_output = [&](Index output, auto jets_at) RHOFLOW_INLINE_LAMBDA {
        const Both<V> weight = load_row(model.scaled_masses + block * B);
        Both<V> a = load_row(block_of(model, block) + output * B),
                da = load_row(direction_of(model, block) + output * B);
        for (int half = 0; half < halves; ++half) a[half] *= weight[half], da[half] *= weight[half];
        T *f = sums + output * tile.stride * L, *df = f + model.outputs * tile.stride * L;
        for (Index s = 0; s < count; ++s) {
            const Both<V> dz = load_row(kept.z_changes + s * B);
            const Both<Jet<T>> jets = jets_at(s * B);
            V value = load(f + s * L), change = load(df + s * L);
            RHOFLOW_UNROLL
            for (int half = 0; half < halves; ++half) {
                value = fma(a[half], jets[half].value, value);
                change = fma(a[half], jets[half].slope * dz[half],
                             fma(da[half], jets[half].value, change));
            }
            store(f + s * L, value), store(df + s * L, change);
        }
    };
    add_output(0,
               [&](Index at) RHOFLOW_INLINE_LAMBDA { return activate_tangent(sigma, kept, at); });
    const auto kept_jet = [&](Index at) RHOFLOW_INLINE_LAMBDA {
        return Jet<T>{load(kept.values + at), slope_of<Sigma>(kept, at), zero<T>()};
    };
    for (Index output = 1; output < model.outputs; ++output)
        add_output(output, [&](Index at) RHOFLOW_INLINE_LAMBDA {
            return Both<Jet<T>>{kept_jet(at), kept_jet(at + L)};
        });
}

template <class T>
void predict_tangent(const Model<T>& model, const Tile<T>& tile, Range blocks,
                     TileActivations<T> first, Index kept_step, T* scratch, T* partial) {
    sum_blocks(2 * model.outputs, tile, blocks, first, kept_step, scratch, partial,
               [&](Index block, const TileActivations<T> kept) {
                   preactivate_tangent(model, tile, block, kept);
                   with_activation(model.activation, [&](const auto& sigma) {
                       activate_and_add_tangent(sigma, model, tile, block, kept, scratch);
                   });
               });
}

template <class T>
void residual_change(Loss loss, const Tile<T>& tile, Index outputs, const T* f, T scale, T* u) {
    for (Index s = 0; s < tile.count; s += lanes<T>) {
        const auto du = [&](Index c) -> Vector<T>& {
            return *reinterpret_cast<Vector<T>*>(u + (outputs + c) * tile.stride + s);
        };
        residual_change_of(
            loss, used_lanes(tile, s), outputs,
            [&](Index c) { return load(f + c * tile.stride + s); },
            [&](Index c) { return load(tile.y + c * tile.stride + s); },
            [&](Index c) { return load(f + (outputs + c) * tile.stride + s); }, scale, du);
        if (tile.weights)
            for (Index c = 0; c < outputs; ++c) du(c) = weighted<T>(load(tile.weights + s), du(c));
    }
}

template <class T>
void reactivate_tangent(const Model<T>& model, const Tile<T>& tile, Index block,
                        const TileActivations<T> kept) {
    preactivate_tangent(model, tile, block, kept);
    with_activation(model.activation, [kept, end = tile.count * block_size<T>](const auto sigma) {
        for (Index at = 0; at < end; at += block_size<T>) activate_tangent(sigma, kept, at);
    });
}

// For one output, in one pass: adds to dv_a, and writes to `delta` the factor of x in dv_w.
template <class Sigma, class T>
void pull_back_tangent_output(Index count, const Both<Vector<T>> a, const Both<Vector<T>> da,
                              const TileActivations<T> kept, const T* u, const T* du, T* delta,
                              T* dv) {
    using V = Vector<T>;
    Both<V> from_du = load_row(dv), from_dz{zero<T>(), zero<T>()};
    for (Index s = 0; s < count; ++s) {
        const V residual(u[s]), change(du[s]);
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            const Index at = s * block_size<T> + half * lanes<T>;
            const V slope = slope_of<Sigma>(kept, at), slope_residual = residual * slope;
            from_du[half] = fma(change, load(kept.values + at), from_du[half]);
            from_dz[half] = fma(slope_residual, load(kept.z_changes + at), from_dz[half]);
            V along_a = change * slope;
            if constexpr (Curved<Sigma>)
                along_a = fma(residual, slope_change_of<Sigma>(kept, at), along_a);
            store(delta + at, fma(along_a, a[half], slope_residual * da[half]));
        }
    }
    for (int half = 0; half < halves; ++half)
        store(dv + half * lanes<T>, from_du[half] + from_dz[half]);
}

// It always works out all the columns. The scratch `delta` has 2 * tile.count block rows.
template <class T>
void pull_back_tangent(const Model<T>& model, const Tile<T>& tile, Index block,
                       const TileActivations<T> kept, const T* u, PullBack, Write write, T* delta,
                       T* dv) {
    constexpr Index L = lanes<T>;
    const Index outputs = model.outputs, count = tile.count, end = count * block_size<T>;
    const T *a = block_of(model, block), *da = direction_of(model, block),
            *du = u + outputs * tile.stride;
    if (write == Write::assign)
        for (Index at = 0; at < outputs * block_size<T>; at += L) store(dv + at, zero<T>());

    with_activation(model.activation, [&]<class Sigma>(const Sigma&) {
        if (outputs == 1)
            return pull_back_tangent_output<Sigma>(count, load_row(a), load_row(da), kept, u, du,
                                                   delta, dv);
        // dv_a gains du sigma + u sigma' dz.
        T* other = delta + end;
        for (Index at = 0; at < end; at += L)
            store(other + at, slope_of<Sigma>(kept, at) * load(kept.z_changes + at));
        multiply<Layout::by_rows>(outputs, du, tile.stride, count, kept.values, T(1), dv);
        multiply<Layout::by_rows>(outputs, u, tile.stride, count, other, T(1), dv);

        // delta = (du . a + u . da) sigma' + (u . a) sigma'' dz
        multiply<Layout::by_columns>(count, du, tile.stride, outputs, a, T(0), delta);
        multiply<Layout::by_columns>(count, u, tile.stride, outputs, da, T(1), delta);
        if constexpr (Curved<Sigma>)
            multiply<Layout::by_columns>(count, u, tile.stride, outputs, a, T(0), other);
        for (Index at = 0; at < end; at += L) {
            Vector<T> sum = load(delta + at) * slope_of<Sigma>(kept, at);
            if constexpr (Curved<Sigma>)
                sum = fma(load(other + at), slope_change_of<Sigma>(kept, at), sum);
            store(delta + at, sum);
        }
    });
    pull_back_inputs(tile, model.inputs, delta, write, dv + outputs * block_size<T>,
                     hints_for(model, block, dv));
}

} // namespace rhoflow::RHOFLOW_ISA
