// Turns a block's velocity into its motion: weight decay, the sphere, the optimizers and the noise.
#pragma once

#include "simd/carry.hpp"
#include "simd/random.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns the columns of theta that hold a, w or b.
template <class T> RHOFLOW_INLINE Range columns_of(const Model<T>& model, int part) {
    const Index edges[parts_per_particle + 1] = {0, model.outputs, model.outputs + model.dim,
                                                 model.parameters};
    return {edges[part], edges[part + 1]};
}

// Calls body(offset) for each vector in these columns of a block.
template <class T, class Body> RHOFLOW_INLINE void for_each_vector(Range columns, Body body) {
    for (Index at = columns.begin * block_size<T>; at < columns.end * block_size<T>; at += lanes<T>)
        body(at);
}

// For each half of a block, finds scale = factor(|w|^2, w . other, the half's first lane), and then
// calls body(scale, offset) for each of its vectors of w. The scale is 0 where w is. Both `theta`
// and `other` hold all the block's columns.
template <class T, class Factor, class Body>
RHOFLOW_INLINE void with_scale_of_w(const Model<T>& model, const T* theta, const T* other,
                                    Factor factor, Body body) {
    const Range columns = columns_of(model, part_w);
    const Index end = columns.end * block_size<T>;
    for (Index lane = 0; lane < block_size<T>; lane += lanes<T>) {
        const Index begin = columns.begin * block_size<T> + lane;
        Vector<T> square = zero<T>(), product = zero<T>();
        for (Index at = begin; at < end; at += block_size<T>) {
            square = fma(load(theta + at), load(theta + at), square);
            product = fma(load(theta + at), load(other + at), product);
        }
        const auto scale = select(square == zero<T>(), zero<T>(), factor(square, product, lane));
        for (Index at = begin; at < end; at += block_size<T>) body(scale, at);
    }
}

// Replaces v by v - decay * theta, for the parts that move. On the sphere it then subtracts the
// radial part of w's, (w . v) w / |w|^2.
template <class T> void drift(const Model<T>& model, const Motion<T>& motion, Index block, T* v) {
    using V = Vector<T>;
    const T* theta = block_of(model, block);
    for (int part = 0; part < parts_per_particle; ++part) {
        if (motion.rate[part] == 0 || motion.decay[part] == 0) continue;
        const V decay(motion.decay[part]);
        for_each_vector<T>(columns_of(model, part), [&](Index at) {
            store(v + at, fnma(decay, load(theta + at), load(v + at)));
        });
    }
    if (!motion.radius) return;
    with_scale_of_w(
        model, theta, v, [](V square, V product, Index) { return product / square; },
        [&](V radial, Index at) { store(v + at, fnma(radial, load(theta + at), load(v + at))); });
}

// Puts each w back on its sphere, by the scale radius / |w|.
template <class T>
void constrain(const Model<T>& model, const Motion<T>& motion, Index block, Weights<T> weights) {
    using V = Vector<T>;
    if (!motion.radius) return;
    const Weights<T> own = block_weights(model, weights, block);
    T* theta = own.theta;
    const T* radius = motion.radius + block * block_size<T>;
    with_scale_of_w(
        model, theta, theta,
        [&](V square, V, Index lane) { return load(radius + lane) / sqrt(square); },
        [&](V scale, Index at) {
            if (!carries_rounding<T> || !own.carry)
                return store(theta + at, scale * load(theta + at));
            // A scale near 1 is applied as one more small update, (scale - 1) w. Far below 1 that
            // sum would cancel, so there the weight and its carry are multiplied.
            T* carry = own.carry + at;
            const V coarse = select(scale < T(0.5), scale, V(T(1)));
            const V fine = select(scale < T(0.5), zero<T>(), scale - T(1));
            store(theta + at, coarse * load(theta + at));
            store(carry, coarse * load(carry));
            add_with_carry(theta + at, carry, fine * load(theta + at));
        });
}

// Adds sqrt(2 temperature size rate) N(0, 1) to each weight of a block. Normals are drawn for four
// columns at a time.
template <class T>
void add_noise(const Model<T>& model, const Motion<T>& motion, const SgdStep& step, Index block,
               Weights<T> weights) {
    constexpr Index B = block_size<T>;
    const Weights<T> own = block_weights(model, weights, block);
    alignas(vector_alignment) T normals[4 * B];
    Index quartet = -1;
    for (int part = 0; part < parts_per_particle; ++part) {
        if (motion.rate[part] == 0) continue;
        const Vector<T> amplitude(
            T(__builtin_sqrt(2 * step.temperature * step.size * motion.rate[part])));
        for_each_vector<T>(columns_of(model, part), [&](Index at) {
            if (quartet != at / (4 * B)) {
                quartet = at / (4 * B);
                normal_quartets(step.seed, Stream::noise, step.number, Word(quartet),
                                Word(step.first_particle + block * B),
                                Word(step.first_particle + model.width - 1), normals);
            }
            add_product(own, at, amplitude, load(normals + at % (4 * B)));
        });
    }
}

// Moves each part by size * rate times a direction, which PyTorch's formulas make of the drift v:
//
//     plain      v
//     momentum   m = beta1 m + v
//     adam       (m / first_bias) / (sqrt(s / second_bias) + epsilon),
//                with m = beta1 m + (1 - beta1) v and s = beta2 s + (1 - beta2) v^2
//
// It then adds the noise, and puts w back on its sphere. `moments` holds the block's m, and then s.
template <class T>
void descend(const Model<T>& model, const Motion<T>& motion, const SgdStep& step, Index block,
             Weights<T> weights, const T* drift, T* moments) {
    using V = Vector<T>;
    const Weights<T> own = block_weights(model, weights, block);
    const auto move = [&](double gain, auto direction) {
        for (int part = 0; part < parts_per_particle; ++part) {
            if (motion.rate[part] == 0) continue;
            const V size(T(gain * step.size * motion.rate[part]));
            for_each_vector<T>(columns_of(model, part), [=](Index at) {
                add_product(own, at, size, direction(load(drift + at), at));
            });
        }
    };
    const Optimizer& optimizer = step.optimizer;
    const V beta1(T(optimizer.beta1)), beta2(T(optimizer.beta2)), epsilon(T(optimizer.epsilon));
    switch (optimizer.rule) {
    case Rule::plain: move(1, [](V v, Index) { return v; }); break;
    case Rule::momentum:
        move(1, [=](V v, Index at) {
            const V momentum = fma(beta1, load(moments + at), v);
            store(moments + at, momentum);
            return momentum;
        });
        break;
    case Rule::adam: {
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
        break;
    }
    }
    if (step.temperature > 0) add_noise(model, motion, step, block, weights);
    constrain(model, motion, block, weights);
}

} // namespace rhoflow::RHOFLOW_ISA
