// A block of batch-1 SGD steps as two matrix products.
//
// Step s sets w to r_s w + e_s delta_s x_s, with delta_s = (u_s . a) sigma'(z_s) / alpha, step size
// e_s and decay factor r_s. So with R(t, s) = r_t ... r_(s-1), and w at the start of the block,
//
//     w_s . x_s = R(0, s) w . x_s + sum over t < s of R(t + 1, s) e_t (x_t . x_s) delta_t.
//
// One product gives every w . x_s, the sum corrects them a step at a time, and a second product
// applies all the updates to w. The few rows of a and b are updated at each step.
#pragma once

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

    // R(t + 1, s) e_t (x_t . x_s)
    RHOFLOW_INLINE T& operator()(Index s, Index t) {
        return gram[std::size_t(t) / block_size<T>][s][std::size_t(t) % block_size<T>];
    }
};

// Also scales each x_t by R(t + 1, count) e_t, into `updates`, for the second product.
template <class T>
void prepare(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
             const double* sizes, T* columns, T* updates, Corrections<T>& corrections) {
    constexpr Index B = block_size<T>;
    const Index count = tile.count, dim = model.dim, stride = tile.x_stride;
    for (Index first = 0; first < count; first += B) {
        for (Index t = first; t < lesser(first + B, count); ++t) {
            const T size = T(sizes[t]) * motion.rate[1];
            const T* __restrict x = tile.x + t * stride;
            T* __restrict update = updates + t * stride;
            for (Index k = 0; k < dim; k += lanes<T>) store(update + k, size * load(x + k));
        }
        transpose(lesser(B, count - first), dim, updates + first * stride, stride, columns, B);
        multiply<Layout::by_rows>(count, tile.x, stride, dim, columns, T(0),
                                  corrections.gram[first / B][0],
                                  {.narrow = count - first <= lanes<T>});
    }
    for (Index s = 0; s <= count; ++s) corrections.shrink[s] = 1;
    if (motion.decay[1] == 0) return;
    for (Index t = -1; t < count; ++t) {
        double shrink = 1;
        for (Index s = t + 1; s < count; ++s) {
            if (t >= 0) corrections(s, t) *= T(shrink);
            shrink *= 1 - sizes[s] * motion.rate[1] * motion.decay[1];
            if (t < 0) corrections.shrink[s + 1] = T(shrink);
        }
        for (Index k = 0; t >= 0 && k < dim; ++k) updates[t * stride + k] *= T(shrink);
    }
}

// The steps themselves. In a block's trail, row s holds w . x_s until delta_s replaces it. Then
// come two rows for the latest step's activations, and a working copy of a and b. `vectors` has
// room for 2 * outputs.
template <bool OneOutput, class Sigma, class T>
Index take_steps(const Sigma sigma, const Model<T> model, const Motion<T> motion,
                 const Tile<T> tile, const Online<T> job, Corrections<T>& corrections,
                 Vector<T>* vectors) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index outputs = OneOutput ? 1 : model.outputs, count = tile.count;
    const Index bias_row = outputs * B;
    const bool has_bias = model.inputs > model.dim;
    T* const partials = job.partials;
    V registers[2] = {zero<T>(), zero<T>()};
    V *const f = OneOutput ? registers : vectors, *const u = f + outputs;
    const auto kept_in = [&](T* trail) {
        return Activity<T>{trail + count * B, trail + (count + 1) * B};
    };

    for (Index s = 0;; ++s) {
        const T size = s > 0 ? T(job.sizes[s - 1]) : T(0);
        const V a_size(size * motion.rate[0]), b_size(size * motion.rate[2]);
        const V a_shrink(1 - size * motion.rate[0] * motion.decay[0]);
        const V b_shrink(1 - size * motion.rate[2] * motion.decay[2]);

        // Finishes step s - 1 for one vector of particles, and returns its delta.
        const auto finish = [&](T* theta, T* trail) RHOFLOW_INLINE_LAMBDA {
            const Activity<T> kept = kept_in(trail);
            const V value = load(kept.values) * a_size;
            V pull = u[0] * load(theta);
            for (Index c = 1; c < outputs; ++c) pull = fma(u[c], load(theta + c * B), pull);
            const V delta = pull * slope_of<Sigma>(kept, 0);
            store(trail + (s - 1) * B, delta);
            for (Index c = 0; c < outputs; ++c)
                store(theta + c * B, fma(u[c], value, a_shrink * load(theta + c * B)));
            if (has_bias)
                store(theta + bias_row, fma(b_size, delta, b_shrink * load(theta + bias_row)));
            return delta;
        };

        for (Index group = job.own_groups.begin; group < job.own_groups.end; ++group) {
            for (Index c = 0; c < outputs; ++c) f[c] = zero<T>();
            for (Index block = job.group_starts[group]; block < job.group_starts[group + 1];
                 ++block) {
                T *trail = job.trail + block * job.trail_step, *theta = trail + (count + 2) * B;
                if (s == count) {
                    finish(theta, trail), finish(theta + L, trail + L);
                    continue;
                }
                const V shrink(corrections.shrink[s]);
                Both<V> z{shrink * load(trail + s * B), shrink * load(trail + s * B + L)};
                for (Index t = 0; t + 1 < s; ++t) {
                    const V correction(corrections(s, t));
                    z[0] = fma(correction, load(trail + t * B), z[0]);
                    z[1] = fma(correction, load(trail + t * B + L), z[1]);
                }
                RHOFLOW_UNROLL
                for (int half = 0; half < halves; ++half) {
                    const Index at = half * L;
                    if (s > 0)
                        z[half] =
                            fma(V(corrections(s, s - 1)), finish(theta + at, trail + at), z[half]);
                    if (has_bias) z[half] += load(theta + bias_row + at);
                }
                const Both<V> values = activate(sigma, z, kept_in(trail), 0);
                const T* weight = model.weight + block * B;
                for (Index c = 0; c < outputs; ++c)
                    f[c] += fma(values[0], load(theta + c * B) * load(weight),
                                values[1] * (load(theta + c * B + L) * load(weight + L)));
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

// Scratch, zeroed before the first call: dim + outputs rows of a block, and a tile's x.
template <class T>
Index online(const Model<T>& model, const Motion<T>& motion, const Tile<T>& tile,
             const Online<T>& job, T* scratch) {
    constexpr Index B = block_size<T>;
    T *columns = scratch + model.outputs * B, *updates = columns + model.dim * B;
    Corrections<T> corrections;
    prepare(model, motion, tile, job.sizes, columns, updates, corrections);

    const Range blocks{job.group_starts[job.own_groups.begin],
                       job.group_starts[job.own_groups.end]};
    const auto w = [&](Index block) { return inner_weights(model, block); };
    const auto trail = [&](Index block) { return job.trail + block * job.trail_step; };
    // Steps that walked through theta would prefetch the next thread's rows as it writes them.
    const auto for_a_and_b = [&](Index block, auto copy) RHOFLOW_INLINE_LAMBDA {
        T *theta = block_of(model, block), *working = trail(block) + (tile.count + 2) * B;
        for (Index at = 0; at < (model.rows - model.dim) * B; at += lanes<T>)
            copy(theta + at + (at < model.outputs * B ? 0 : model.dim * B), working + at);
    };
    for (Index block = blocks.begin; block < blocks.end; ++block) {
        for_a_and_b(block, [](T* theta, T* working) { store(working, load(theta)); });
        multiply<Layout::by_rows>(tile.count, tile.x, tile.x_stride, model.dim, w(block), T(0),
                                  trail(block),
                                  hints_for(model, block, block_of(model, block + 1)));
    }

    auto* vectors = reinterpret_cast<Vector<T>*>(scratch);
    const Index taken = with_activation(model.activation, [&](const auto& sigma) {
        return model.outputs == 1
                   ? take_steps<true>(sigma, model, motion, tile, job, corrections, vectors)
                   : take_steps<false>(sigma, model, motion, tile, job, corrections, vectors);
    });

    // Last block first: those are the ones still in the cache.
    for (Index block = blocks.end - 1; block >= blocks.begin; --block) {
        for_a_and_b(block, [](T* theta, T* working) { store(theta, load(working)); });
        if (motion.rate[1] == 0) continue;
        multiply<Layout::by_columns>(model.dim, updates, tile.x_stride, tile.count, trail(block),
                                     corrections.shrink[tile.count], w(block),
                                     hints_for(model, block, w(block)));
    }
    return taken;
}

} // namespace rhoflow::RHOFLOW_ISA
