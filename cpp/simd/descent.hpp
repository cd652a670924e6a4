// Turns a block's velocity into its motion: weight decay, the sphere, the optimizers and the noise.
#pragma once

#include "simd/carry.hpp"
#include "simd/rules.hpp"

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

// Returns a block's normals for this step, from one of the streams.
template <class T>
RHOFLOW_INLINE BlockNormals<T> normals_of(const Model<T>& model, const SgdStep& step, Stream stream,
                                          Index block) {
    return BlockNormals<T>(step.seed, stream, step.number,
                           step.first_particle + block * block_size<T>,
                           step.first_particle + model.width - 1);
}

// Adds sqrt(2 temperature size rate) N(0, 1) to each weight of a block.
template <class T>
void add_noise(const Model<T>& model, const Motion<T>& motion, const SgdStep& step, Index block,
               Weights<T> weights) {
    const Weights<T> own = block_weights(model, weights, block);
    BlockNormals<T> normals = normals_of(model, step, Stream::noise, block);
    for (int part = 0; part < parts_per_particle; ++part) {
        if (motion.rate[part] == 0) continue;
        const Vector<T> amplitude(
            T(__builtin_sqrt(2 * step.temperature * step.size * motion.rate[part])));
        for_each_vector<T>(columns_of(model, part),
                           [&](Index at) { add_product(own, at, amplitude, normals(at)); });
    }
}

// Writes a block's weights to `noisy`, with deviation * N(0, 1) added to those that move.
template <class T>
void add_weight_noise(const Model<T>& model, const Motion<T>& motion, const SgdStep& step,
                      Index block, T deviation, T* noisy) {
    const T* theta = block_of(model, block);
    BlockNormals<T> normals = normals_of(model, step, Stream::weight_noise, block);
    for (int part = 0; part < parts_per_particle; ++part)
        for_each_vector<T>(columns_of(model, part), [&](Index at) {
            const Vector<T> clean = load(theta + at);
            store(noisy + at,
                  motion.rate[part] == 0 ? clean : fma(Vector<T>(deviation), normals(at), clean));
        });
}

// Moves each part by size * rate times the direction that a rule of rules.hpp makes of the drift.
// It then adds the noise, unless the rule takes that in itself.
template <class UpdateRule, class T>
void move_by(const Model<T>& model, const Motion<T>& motion, const SgdStep& step,
             const RuleSettings& settings, Index block, Weights<T> weights, const T* drift,
             T* moments) {
    const Weights<T> own = block_weights(model, weights, block);
    const Index moment_step = model.parameters * block_size<T>;
    BlockNormals<T> normals = normals_of(model, step, Stream::noise, block);
    for (int part = 0; part < parts_per_particle; ++part) {
        if (motion.rate[part] == 0) continue;
        const UpdateRule rule(
            PartStep{settings, part, step.size * motion.rate[part], step.temperature});
        const Vector<T> size(T(rule.gain * step.size * motion.rate[part]));
        for_each_vector<T>(columns_of(model, part), [=, &normals](Index at) {
            const Entries<T> entries{load(drift + at), at,          own.theta,
                                     moments,          moment_step, normals};
            add_product(own, at, size, rule(entries));
        });
    }
    if (!UpdateRule::takes_noise && step.temperature > 0)
        add_noise(model, motion, step, block, weights);
}

template <class T>
void descend(const Model<T>& model, const Motion<T>& motion, const SgdStep& step,
             const RuleSettings& settings, Index block, Weights<T> weights, const T* drift,
             T* moments) {
    switch (settings.rule) {
#define RHOFLOW_RULE_CASE(name, Type, moment_count, corrected)                                     \
    case Rule::name:                                                                               \
        move_by<Type<T>>(model, motion, step, settings, block, weights, drift, moments);           \
        break;
        RHOFLOW_RULES(RHOFLOW_RULE_CASE)
    }
    constrain(model, motion, block, weights);
}

} // namespace rhoflow::RHOFLOW_ISA
