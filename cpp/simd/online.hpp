// A block of batch-1 SGD steps as two matrix products.
//
// Step s sets w to r_s w + e_s delta_s x_s, with delta_s = (u_s . a) sigma'(z_s) / alpha, step size
// e_s and decay factor r_s. So with R(t, s) = r_t ... r_(s-1), and w at the start of the block,
//
//     w_s . x_s = R(0, s) w . x_s + sum over t < s of R(t + 1, s) e_t (x_t . x_s) delta_t.
//
// One product gives every w . x_s, the sum corrects them a step at a time, and a second product
// applies all the updates to w. The few rows of a and b are updated at each step. So are those of w
// if it has fewer than the corrections would cost, and then there are no products.
#pragma once

#include "simd/dither.hpp"
#include "simd/losses.hpp"
#include "simd/multiply.hpp"
#include "simd/select_activation.hpp"
#include "simd/transpose.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The scalars of the formula above.
template <class T> struct Corrections {
    static constexpr Index panels = (most_online_steps + block_size<T> - 1) / block_size<T>;
    alignas(64) T gram[panels][most_online_steps][block_size<T>];
    T shrink[most_online_steps + 1]; // R(0, s)
    T remains[most_online_steps];    // R(t + 1, count)
    T decay;                         // 1 - R(0, count), which may be too small to show in R

    // R(t + 1, s) (x_t . x_s)
    RHOFLOW_INLINE T& operator()(Index s, Index t) {
        return gram[std::size_t(t) / block_size<T>][s][std::size_t(t) % block_size<T>];
    }
};

template <class T>
void prepare(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
             const double* sizes, T* columns, Corrections<T>& corrections) {
    constexpr Index B = block_size<T>;
    const Index count = tile.count, dim = model.dim, stride = tile.x_stride;
    for (Index first = 0; first < count; first += B) {
        transpose(lesser(B, count - first), dim, tile.x + first * stride, stride, columns, B);
        multiply<Layout::by_rows>(count, tile.x, stride, dim, columns, T(0),
                                  corrections.gram[first / B][0],
                                  {count - first <= lanes<T>, tile.x + count * stride,
                                   count * stride * Index(sizeof(T))});
    }
    for (Index s = 0; s <= count; ++s) corrections.shrink[s] = 1;
    corrections.decay = 0;
    if (motion.decay[part_w] == 0) return;
    for (Index t = -1; t < count; ++t) {
        double shrink = 1;
        for (Index s = t + 1; s < count; ++s) {
            if (t >= 0) corrections(s, t) *= T(shrink);
            shrink *= 1 - sizes[s] * motion.rate[part_w] * motion.decay[part_w];
            if (t < 0) corrections.shrink[s + 1] = T(shrink);
        }
        if (t >= 0) corrections.remains[t] = T(shrink);
        if (t < 0) corrections.decay = T(1 - shrink);
    }
}

// The second product's finish: w += sums - decay * w.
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

// Moves `count` rows of inner weights by `change` times the last step's inputs, and adds their
// products with this step's inputs to z.
template <class T, class Update>
RHOFLOW_INLINE void move_rows(T* w, Index count, Update update, Both<Vector<T>> change,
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

// The steps themselves. A block's workspace has two rows for the latest step's activations, and a
// working copy of the rows that each step updates. Then row s holds w . x_s, until e_s delta_s
// replaces it. `vectors` has room for 2 * outputs.
template <bool OneOutput, bool Decays, class Sigma, class T>
Index take_steps(const Sigma sigma, const Model<T> model, const Motion<T> motion,
                 const Tile<T> tile, const Online<T> job, Corrections<T>& corrections,
                 Vector<T>* vectors) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index outputs = OneOutput ? 1 : model.outputs, count = tile.count;
    const Index w_rows = job.products ? 0 : model.dim, b_rows = model.inputs - model.dim;
    const Index history = (2 + outputs + w_rows + b_rows) * B;
    T* const partials = job.partials;
    V registers[2] = {zero<T>(), zero<T>()};
    V *const f = OneOutput ? registers : vectors, *const u = f + outputs;

    for (Index s = 0;; ++s) {
        // Step s - 1 is finished as step s begins.
        const T size = s > 0 ? T(job.sizes[s - 1]) : T(0);
        const V a_size(size * motion.rate[part_a]), w_size(size * motion.rate[part_w]),
            b_size(size * motion.rate[part_b]);
        const T *x = tile.x + lesser(s, count - 1) * tile.x_stride,
                *last_x = tile.x + (s > 0 ? s - 1 : 0) * tile.x_stride;
        const T dither = dither_of<T>(job.first_step + s);
        const auto update_of = [&](int part) RHOFLOW_INLINE_LAMBDA {
            const T rate = size * motion.rate[part]; // without one, a part stays exactly as it is
            return Update<T, Decays>{V(rate * motion.decay[part]), V(rate == 0 ? 0 : dither)};
        };
        const auto a_update = update_of(0), w_update = update_of(1), b_update = update_of(2);

        for (Index group = job.own_groups.begin; group < job.own_groups.end; ++group) {
            for (Index c = 0; c < outputs; ++c) f[c] = zero<T>();
            for (Index block = job.group_starts[group]; block < job.group_starts[group + 1];
                 ++block) {
                T *workspace = job.workspace + block * job.workspace_step, *a = workspace + 2 * B,
                  *w = a + outputs * B, *past = workspace + history;
                const Activity<T> kept{workspace, workspace + B};
                Both<V> delta{zero<T>(), zero<T>()}, z = delta;
                RHOFLOW_UNROLL
                for (int half = 0; half < halves; ++half) {
                    if (s == 0) break;
                    const Index at = half * L;
                    const V value = load(kept.values + at) * a_size;
                    V pull = u[0] * load(a + at);
                    for (Index c = 1; c < outputs; ++c)
                        pull = fma(u[c], load(a + c * B + at), pull);
                    delta[half] = pull * slope_of<Sigma>(kept, at);
                    for (Index c = 0; c < outputs; ++c)
                        store(a + c * B + at, a_update(load(a + c * B + at), u[c], value));
                    if (job.products) store(past + (s - 1) * B + at, w_size * delta[half]);
                }
                if (job.products && s < count) {
                    const V shrink(corrections.shrink[s]);
                    z = {shrink * load(past + s * B), shrink * load(past + s * B + L)};
                    const auto correct = [&](Index t, Both<V> by) RHOFLOW_INLINE_LAMBDA {
                        const V correction(corrections(s, t));
                        z = {fma(correction, by[0], z[0]), fma(correction, by[1], z[1])};
                    };
                    for (Index t = 0; t + 1 < s; ++t) correct(t, load_row(past + t * B));
                    if (s > 0) correct(s - 1, {w_size * delta[0], w_size * delta[1]});
                }
                move_rows(w, w_rows, w_update, {w_size * delta[0], w_size * delta[1]}, last_x, x,
                          z);
                if (b_rows)
                    move_rows(w + w_rows * B, 1, b_update, {b_size * delta[0], b_size * delta[1]},
                              last_x + model.dim, x + model.dim, z);
                if (s == count) continue;
                const Both<V> values = activate(sigma, z, kept, 0);
                const T* weight = model.scaled_masses + block * B;
                for (Index c = 0; c < outputs; ++c)
                    f[c] += fma(values[0], load(a + c * B) * load(weight),
                                values[1] * (load(a + c * B + L) * load(weight + L)));
            }
            for (Index c = 0; s < count && c < outputs; ++c)
                partials[group * outputs + c] = reduce_add(f[c]);
        }
        if (s == count) return count;

        if (job.exchange) job.exchange(job.port, partials);
        for (Index c = 0; c < outputs; ++c) {
            f[c] = V(partials[c]);
            for (Index group = 1; group < job.groups; ++group)
                f[c] += V(partials[group * outputs + c]);
            if (!all(abs(f[c]) <= V(job.limit))) return s;
        }
        residual_of(
            job.loss, outputs, [&](Index c) { return f[c]; },
            [&](Index c) { return V(tile.y[c * tile.stride + s]); }, job.inverse_alpha,
            [&](Index c) -> V& { return u[c]; });
    }
}

// Scratch, zeroed before the first call: dim + outputs rows of a block.
template <class T>
Index online(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
             const Online<T>& job, Weights<T> weights, T* scratch) {
    constexpr Index B = block_size<T>;
    T* columns = scratch + model.outputs * B;
    Corrections<T> corrections;
    if (job.products) prepare(model, motion, tile, job.sizes, columns, corrections);

    const Range blocks{job.group_starts[job.own_groups.begin],
                       job.group_starts[job.own_groups.end]};
    const auto theta_of = [&](Index block) { return weights.theta + block * model.parameters * B; };
    const auto w = [&](Index block) { return theta_of(block) + model.outputs * B; };
    const Index skipped = job.products ? model.dim * B : 0,
                working = model.parameters * B - skipped;
    const auto copy_of = [&](Index block) {
        return job.workspace + block * job.workspace_step + 2 * B;
    };
    const auto past = [&](Index block) { return copy_of(block) + working; };
    // Steps that walked through theta would prefetch the next thread's rows as it writes them.
    const auto for_working_rows = [&](Index block, auto body) RHOFLOW_INLINE_LAMBDA {
        T *theta = theta_of(block), *copy = copy_of(block);
        for (Index at = 0; at < working; at += lanes<T>)
            body(theta + at + (at < model.outputs * B ? 0 : skipped), copy + at);
    };
    for (Index block = blocks.begin; block < blocks.end; ++block) {
        for_working_rows(block, [](T* theta, T* copy) { store(copy, load(theta)); });
        if (!job.products) continue;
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

    // Last block first: those are the ones still in the cache.
    for (Index block = blocks.end - 1; block >= blocks.begin; --block) {
        for_working_rows(block, [](T* theta, T* copy) { store(theta, load(copy)); });
        if (!job.products || motion.rate[part_w] == 0) continue;
        for (Index at = 0; motion.decay[part_w] != 0 && at < tile.count * B; at += lanes<T>)
            store(past(block) + at, corrections.remains[at / B] * load(past(block) + at));
        const T dither = job.sizes[0] == 0 ? 0 : dither_of<T>(job.first_step / tile.count);
        multiply_and<Layout::by_columns>(model.dim, tile.x, tile.x_stride, tile.count, past(block),
                                         hints_for(model, block, w(block)),
                                         AddedTo<T>{w(block), corrections.decay, dither});
    }
    return taken;
}

} // namespace rhoflow::RHOFLOW_ISA
