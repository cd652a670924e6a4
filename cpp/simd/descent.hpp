// From a block's velocity to its motion: weight decay, the sphere, optimisers and noise.
#pragma once

#include "simd/carry.hpp"
#include "simd/random.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The rows of a, w or b.
template <class T> RHOFLOW_INLINE Range rows_of(const Model<T>& model, int part) {
    const Index edges[4] = {0, model.outputs, model.outputs + model.dim, model.parameters};
    return {edges[part], edges[part + 1]};
}

// Calls body(offset) for each vector in these rows of a block.
template <class T, class Body> RHOFLOW_INLINE void for_each_vector(Range rows, Body body) {
    for (Index at = rows.begin * block_size<T>; at < rows.end * block_size<T>; at += lanes<T>)
        body(at);
}

// Calls body(p . q, offset) for each vector of w, the products taken over the rows of w.
template <class T, class Factor, class Body>
RHOFLOW_INLINE void rescale_w(const Model<T>& model, const T* w, const T* other, Factor factor,
                              Body body) {
    const Range rows = rows_of(model, 1);
    const Index end = rows.end * block_size<T>;
    for (Index lane = 0; lane < block_size<T>; lane += lanes<T>) {
        const Index begin = rows.begin * block_size<T> + lane;
        Vector<T> square = zero<T>(), product = zero<T>();
        for (Index at = begin; at < end; at += block_size<T>) {
            square = fma(load(w + at), load(w + at), square);
            product = fma(load(w + at), load(other + at), product);
        }
        const auto scale = select(square == zero<T>(), zero<T>(), factor(square, product, lane));
        for (Index at = begin; at < end; at += block_size<T>) body(scale, at);
    }
}

// v becomes v - lambda theta, for the parts that move; on the sphere, its tangent part.
template <class T> void drift(const Model<T>& model, const Motion<T>& motion, Index block, T* v) {
    using V = Vector<T>;
    const T* theta = block_of(model, block);
    for (int part = 0; part < 3; ++part) {
        if (motion.rate[part] == 0 || motion.decay[part] == 0) continue;
        const V decay(motion.decay[part]);
        for_each_vector<T>(rows_of(model, part), [&](Index at) {
            store(v + at, fnma(decay, load(theta + at), load(v + at)));
        });
    }
    if (!motion.radius) return;
    rescale_w(
        model, theta, v, [](V square, V product, Index) { return product / square; },
        [&](V radial, Index at) { store(v + at, fnma(radial, load(theta + at), load(v + at))); });
}

// Puts w back on its sphere.
template <class T>
void constrain(const Model<T>& model, const Motion<T>& motion, Index block, Weights<T> weights) {
    using V = Vector<T>;
    if (!motion.radius) return;
    const Weights<T> own = block_weights(model, weights, block);
    T* theta = own.theta;
    const T* radius = motion.radius + block * block_size<T>;
    rescale_w(
        model, theta, theta,
        [&](V square, V, Index lane) { return load(radius + lane) / sqrt(square); },
        [&](V scale, Index at) {
            if (!carries_rounding<T> || !own.carry)
                return store(theta + at, scale * load(theta + at));
            // A scale near 1 is one more small update. Far below 1, that sum would cancel.
            T* carry = own.carry + at;
            const V coarse = select(scale < T(0.5), scale, V(T(1)));
            const V fine = select(scale < T(0.5), zero<T>(), scale - T(1));
            store(theta + at, coarse * load(theta + at));
            store(carry, coarse * load(carry));
            add_with_carry(theta + at, carry, fine * load(theta + at));
        });
}

// theta += sqrt(2 tau size rate) N(0, 1)
template <class T>
void add_noise(const Model<T>& model, const Motion<T>& motion, const Step& step, Index block,
               Weights<T> weights) {
    constexpr Index B = block_size<T>;
    const Weights<T> theta = block_weights(model, weights, block);
    alignas(64) T normals[4 * B];
    Index quartet = -1;
    for (int part = 0; part < 3; ++part) {
        if (motion.rate[part] == 0) continue;
        const Vector<T> amplitude(
            T(__builtin_sqrt(2 * step.temperature * step.size * motion.rate[part])));
        for_each_vector<T>(rows_of(model, part), [&](Index at) {
            if (quartet != at / (4 * B)) {
                quartet = at / (4 * B);
                normal_quartets(step.seed, Stream::noise, step.number, Word(quartet),
                                Word(step.first + block * B), Word(step.first + model.width - 1),
                                normals);
            }
            add_product(theta, at, amplitude, load(normals + at % (4 * B)));
        });
    }
}

// One Euler step along the drift, or along what the optimiser makes of it (torch's formulas).
// `moments` is this block's [moment][row][lane].
template <class T>
void descend(const Model<T>& model, const Motion<T>& motion, const Step& step, Index block,
             Weights<T> weights, const T* drift, T* moments) {
    using V = Vector<T>;
    const Weights<T> theta = block_weights(model, weights, block);
    const auto move = [&](double gain, auto direction) {
        for (int part = 0; part < 3; ++part) {
            if (motion.rate[part] == 0) continue;
            const V size(T(gain * step.size * motion.rate[part]));
            for_each_vector<T>(rows_of(model, part), [=](Index at) {
                add_product(theta, at, size, direction(load(drift + at), at));
            });
        }
    };
    const Optimizer& optimizer = step.optimizer;
    const V beta1(T(optimizer.beta1)), beta2(T(optimizer.beta2)), epsilon(T(optimizer.epsilon));
    if (optimizer.rule == Rule::plain) {
        move(1, [](V v, Index) { return v; });
    } else if (optimizer.rule == Rule::momentum) {
        move(1, [=](V v, Index at) {
            const V momentum = fma(beta1, load(moments + at), v);
            store(moments + at, momentum);
            return momentum;
        });
    } else {
        T* squares = moments + model.parameters * block_size<T>;
        const V gain1(T(1 - optimizer.beta1)), gain2(T(1 - optimizer.beta2));
        const V unbias(T(1 / step.second_bias));
        move(1 / step.first_bias, [=](V v, Index at) {
            const V mean = fma(beta1, load(moments + at), gain1 * v);
            const V square = fma(beta2, load(squares + at), gain2 * v * v);
            store(moments + at, mean);
            store(squares + at, square);
            return mean / (sqrt(square * unbias) + epsilon);
        });
    }
    if (step.temperature > 0) add_noise(model, motion, step, block, weights);
    constrain(model, motion, block, weights);
}

} // namespace rhoflow::RHOFLOW_ISA
