// A tile of batch-1 SGD steps, taken with two matrix products.
//
// Step s sets w to r_s w + e_s delta_s x_s, where delta_s = (u_s . a) sigma'(z_s) / alpha, e_s is
// the step size and r_s is the factor of weight decay. So with R(t, s) = r_t ... r_(s-1), and with
// w as it is at the start of the tile,
//
//     w_s . x_s = R(0, s) w . x_s + sum over t < s of R(t + 1, s) e_t (x_t . x_s) delta_t.
//
// One product gives every w . x_s, the sum corrects them a step at a time, and a second product
// applies all the updates to w. The few columns of a and b are updated at each step. If w has so
// few columns that the corrections would cost more, it too is updated at each step, and there are
// no products. `OnlineJob::defers_w` says which way is taken.
#pragma once

#include "simd/dither.hpp"
#include "simd/losses.hpp"
#include "simd/online_corrections.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The finish of the second product, which adds sums - decay * w to w.
template <class T> struct AddedTo {
    T *w, decay, dither;

    template <class Each> RHOFLOW_INLINE void operator()(Each each) const {
        with_update(decay, dither, [&, rows = w](auto update) RHOFLOW_INLINE_LAMBDA {
            each([&](Index row, Both<Vector<T>> sums) RHOFLOW_INLINE_LAMBDA {
                T *low = rows + row * block_size<T>, *high = low + lanes<T>;
                store(low, update(load(low), sums[0])), store(high, update(load(high), sums[1]));
            });
        });
    }
};

// Moves `count` columns of inner weights by `change` times the last step's inputs, and adds their
// products with this step's inputs to z.
template <class T, class Update>
RHOFLOW_INLINE void move_columns(T* w, Index count, Update update, Both<Vector<T>> change,
                                 const T* last_x, const T* x, Both<Vector<T>>& z) {
    for (Index k = 0; k < count; ++k) {
        const Vector<T> last_input(last_x[k]), input(x[k]);
        RHOFLOW_UNROLL
        for (int half = 0; half < halves; ++half) {
            T* entry = w + k * block_size<T> + half * lanes<T>;
            const Vector<T> moved = update(load(entry), last_input, change[half]);
            store(entry, moved), z[half] = fma(input, moved, z[half]);
        }
    }
}

// Takes the steps, and returns how many came before a blow-up. Round s of its loop visits each
// block once, to finish step s - 1 and to predict for step s.
//
// A block's workspace has two block rows for the latest step's activations, and then a working copy
// of the columns that each step updates. With `defers_w`, a row for each step follows: row s holds
// w . x_s until e_s delta_s replaces it. `vectors` has room for 2 * outputs vectors.
template <bool OneOutput, bool Decays, class Sigma, class T>
Index take_steps(const Sigma sigma, const Model<T> model, const Motion<T> motion,
                 const Tile<T> tile, const OnlineJob<T> job, Corrections<T>& corrections,
                 Vector<T>* vectors) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index outputs = OneOutput ? 1 : model.outputs, count = tile.count;
    const Index w_columns = job.defers_w ? 0 : model.dim, b_columns = model.inputs - model.dim;
    const Index history = (2 + outputs + w_columns + b_columns) * B;
    T* const partials = job.partials;
    V registers[2] = {zero<T>(), zero<T>()};
    V *const f = OneOutput ? registers : vectors, *const u = f + outputs;

    for (Index s = 0;; ++s) {
        // Round 0 has no step to finish, and the last round has none to begin.
        const T size = s > 0 ? T(job.sizes[s - 1]) : T(0);
        const V a_size(size * motion.rate[part_a]), w_size(size * motion.rate[part_w]),
            b_size(size * motion.rate[part_b]);
        const T *x = tile.x + min_index(s, count - 1) * tile.x_stride,
                *last_x = tile.x + (s > 0 ? s - 1 : 0) * tile.x_stride;
        const T dither = dither_of<T>(job.first_step + s);
        const auto update_of = [&](int part) RHOFLOW_INLINE_LAMBDA {
            // A part that does not move gets no dither, so that it stays exactly as it is.
            const T rate = size * motion.rate[part];
            return Update<T, Decays>{V(rate * motion.decay[part]), V(rate == 0 ? 0 : dither)};
        };
        const auto a_update = update_of(part_a), w_update = update_of(part_w),
                   b_update = update_of(part_b);

        for (Index group = job.own_groups.begin; group < job.own_groups.end; ++group) {
            for (Index c = 0; c < outputs; ++c) f[c] = zero<T>();
            for (Index block = job.group_starts[group]; block < job.group_starts[group + 1];
                 ++block) {
                T *workspace = job.workspace + block * job.workspace_step, *a = workspace + 2 * B,
                  *w = a + outputs * B, *past = workspace + history;
                const TileActivations<T> kept{workspace, workspace + B};
                Both<V> delta{zero<T>(), zero<T>()}, z = delta;
                // Find the last step's delta, and update a.
                RHOFLOW_UNROLL
                for (int half = 0; half < halves; ++half) {
                    if (s == 0) break;
                    const Index at = half * L;
                    const V value = load(kept.values + at) * a_size;
                    V u_dot_a = u[0] * load(a + at);
                    for (Index c = 1; c < outputs; ++c)
                        u_dot_a = fma(u[c], load(a + c * B + at), u_dot_a);
                    delta[half] = u_dot_a * slope_of<Sigma>(kept, at);
                    for (Index c = 0; c < outputs; ++c)
                        store(a + c * B + at, a_update(load(a + c * B + at), u[c], value));
                    if (job.defers_w) store(past + (s - 1) * B + at, w_size * delta[half]);
                }
                // Correct w . x_s for the earlier steps of the tile.
                if (job.defers_w && s < count) {
                    const V from_start(corrections.from_start[s]);
                    z = {from_start * load(past + s * B), from_start * load(past + s * B + L)};
                    const auto correct = [&](Index t, Both<V> by) RHOFLOW_INLINE_LAMBDA {
                        const V correction(corrections(s, t));
                        z = {fma(correction, by[0], z[0]), fma(correction, by[1], z[1])};
                    };
                    for (Index t = 0; t + 1 < s; ++t) correct(t, load_row(past + t * B));
                    if (s > 0) correct(s - 1, {w_size * delta[0], w_size * delta[1]});
                }
                // Update the other columns, and add their terms to z.
                move_columns(w, w_columns, w_update, {w_size * delta[0], w_size * delta[1]}, last_x,
                             x, z);
                if (b_columns > 0)
                    move_columns(w + w_columns * B, 1, b_update,
                                 {b_size * delta[0], b_size * delta[1]}, last_x + model.dim,
                                 x + model.dim, z);
                if (s == count) continue;
                // Add the block's share of this step's prediction.
                const Both<V> values = activate(sigma, z, kept, 0);
                const T* scaled_masses = model.scaled_masses + block * B;
                for (Index c = 0; c < outputs; ++c)
                    f[c] += fma(values[0], load(a + c * B) * load(scaled_masses),
                                values[1] * (load(a + c * B + L) * load(scaled_masses + L)));
            }
            if (s < count)
                for (Index c = 0; c < outputs; ++c)
                    partials[group * outputs + c] = reduce_add(f[c]);
        }
        if (s == count) return count;

        // Sum the groups' shares in order, and find the residual.
        if (job.exchange) job.exchange(job.context, partials);
        for (Index c = 0; c < outputs; ++c) {
            f[c] = V(partials[c]);
            for (Index group = 1; group < job.groups; ++group)
                f[c] += V(partials[group * outputs + c]);
            if (!all(abs(f[c]) <= V(job.limit))) return s;
        }
        residual_of(
            job.loss, 1, outputs, [&](Index c) { return f[c]; },
            [&](Index c) { return V(tile.y[c * tile.stride + s]); }, job.inverse_alpha,
            [&](Index c) -> V& { return u[c]; });
        if (tile.weights)
            for (Index c = 0; c < outputs; ++c) u[c] = weighted<T>(V(tile.weights[s]), u[c]);
    }
}

template <class T>
Index online(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
             const OnlineJob<T>& job, Weights<T> weights, T* scratch) {
    constexpr Index B = block_size<T>;
    Corrections<T> corrections;
    if (job.defers_w)
        find_corrections(model, motion, tile, job.sizes, scratch + model.outputs * B, corrections);

    const Range blocks{job.group_starts[job.own_groups.begin],
                       job.group_starts[job.own_groups.end]};
    const auto theta_of = [&](Index block) { return weights.theta + block * model.parameters * B; };
    const auto w = [&](Index block) { return theta_of(block) + model.outputs * B; };
    const Index skipped = job.defers_w ? model.dim * B : 0,
                working = model.parameters * B - skipped;
    const auto copy_of = [&](Index block) {
        return job.workspace + block * job.workspace_step + 2 * B;
    };
    const auto past = [&](Index block) { return copy_of(block) + working; };
    // Calls body(a vector of theta, its working copy). The steps work on a copy, because walking
    // through theta itself would prefetch the next thread's blocks while that thread writes them.
    const auto for_working_columns = [&](Index block, auto body) RHOFLOW_INLINE_LAMBDA {
        T *theta = theta_of(block), *copy = copy_of(block);
        for (Index at = 0; at < working; at += lanes<T>)
            body(theta + at + (at < model.outputs * B ? 0 : skipped), copy + at);
    };
    for (Index block = blocks.begin; block < blocks.end; ++block) {
        for_working_columns(block, [](T* theta, T* copy) { store(copy, load(theta)); });
        if (!job.defers_w) continue;
        multiply<Layout::by_rows>(tile.count, tile.x, tile.x_stride, model.dim, w(block), T(0),
                                  past(block), hints_for(model, block, block_of(model, block + 1)));
    }

    auto* vectors = reinterpret_cast<Vector<T>*>(scratch);
    const Index taken = with_activation(model.activation, [&](const auto& sigma) {
        if (model.outputs > 1)
            return take_steps<false, true>(sigma, model, motion, tile, job, corrections, vectors);
        if (motion.decay[part_a] != 0 || motion.decay[part_w] != 0 || motion.decay[part_b] != 0)
            return take_steps<true, true>(sigma, model, motion, tile, job, corrections, vectors);
        return take_steps<true, false>(sigma, model, motion, tile, job, corrections, vectors);
    });

    // Write the results back. The last blocks go first, since they are still in the cache.
    for (Index block = blocks.end - 1; block >= blocks.begin; --block) {
        for_working_columns(block, [](T* theta, T* copy) { store(theta, load(copy)); });
        if (!job.defers_w || motion.rate[part_w] == 0) continue;
        if (motion.decay[part_w] != 0)
            for (Index at = 0; at < tile.count * B; at += lanes<T>)
                store(past(block) + at, corrections.to_end[at / B] * load(past(block) + at));
        // w has one update for each tile, so its dithers are numbered by tiles.
        const T dither = job.sizes[0] == 0 ? 0 : dither_of<T>(job.first_step / tile.count);
        multiply_and<Layout::by_columns>(model.dim, tile.x, tile.x_stride, tile.count, past(block),
                                         hints_for(model, block, w(block)),
                                         AddedTo<T>{w(block), corrections.decay, dither});
    }
    return taken;
}

} // namespace rhoflow::RHOFLOW_ISA
