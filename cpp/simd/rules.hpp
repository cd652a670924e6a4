// The elementwise update rules, which turn the drift v of each weight into its direction.
//
// A rule is a small struct, of which descent.hpp asks these things:
//
//     Rule(const PartStep&)
//         Works out what is the same for all the weights of one part, at one step.
//
//     Vector<T> operator()(const Entries<T>&) const
//         Updates the moments of a vector of weights, and returns their direction. They then move
//         by size * rate * gain * direction.
//
//     gain and takes_noise, which `RuleDefaults` explains.
//
// A new rule also needs a line in the list in sgd_data.hpp. Those that PyTorch has follow its
// formulas.
#pragma once

#include "simd/random.hpp"

namespace rhoflow::RHOFLOW_ISA {

// One step of the part a, w or b.
struct PartStep {
    const RuleSettings& settings;
    int part;
    double time; // that the part covers, epsilon * xi * rate
    double temperature;
};

// A vector of weights, which lies at the offset `at` of its block.
template <class T> struct Entries {
    Vector<T> drift;
    Index at;
    const T* block_theta;
    T* block_moments;
    Index moment_step; // from one moment of a weight to its next
    BlockNormals<T>& normals;

    RHOFLOW_INLINE Vector<T> theta() const { return load(block_theta + at); }
    RHOFLOW_INLINE Vector<T> normal() const { return normals(at); }
    RHOFLOW_INLINE Vector<T> moment(int which) const {
        return load(block_moments + which * moment_step + at);
    }
    // Stores a moment's new value, and returns it.
    RHOFLOW_INLINE Vector<T> set_moment(int which, Vector<T> value) const {
        store(block_moments + which * moment_step + at, value);
        return value;
    }
};

struct RuleDefaults {
    static constexpr double gain = 1; // a factor on the direction, which costs nothing
    // Whether the temperature acts through the rule, in place of noise on the weights.
    static constexpr bool takes_noise = false;
};

template <class T> struct PlainRule : RuleDefaults {
    explicit PlainRule(const PartStep&) {}
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const { return entries.drift; }
};

// The sign of v. A zero stays 0, and a NaN stays a NaN.
template <class T> struct SignRule : RuleDefaults {
    explicit SignRule(const PartStep&) {}
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        const Vector<T> v = entries.drift, one(T(1));
        return select(v > zero<T>(), one, select(v < zero<T>(), -one, v));
    }
};

// m = beta m + v, and the direction is m. The one number is beta.
template <class T> struct MomentumRule : RuleDefaults {
    Vector<T> beta;

    explicit MomentumRule(const PartStep& step) : beta(T(step.settings.numbers[0])) {}
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        return entries.set_moment(0, fma(beta, entries.moment(0), entries.drift));
    }
};

// The same m, but the direction is v + beta m.
template <class T> struct NesterovRule : MomentumRule<T> {
    using MomentumRule<T>::MomentumRule;
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        return fma(this->beta, MomentumRule<T>::operator()(entries), entries.drift);
    }
};

// m = beta1 m + (1 - beta1) v and s = beta2 s + (1 - beta2) v^2. With their corrections c1 and c2,
// the direction is (m / c1) / (sqrt(s / c2) + epsilon). The numbers are beta1, beta2 and epsilon.
template <class T> struct AdamRule : RuleDefaults {
    Vector<T> beta1, beta2, share1, share2, epsilon, square_gain;
    double gain;

    explicit AdamRule(const PartStep& step) {
        const double *numbers = step.settings.numbers, *corrections = step.settings.corrections;
        beta1 = T(numbers[0]), share1 = T(1 - numbers[0]), gain = 1 / corrections[0];
        beta2 = T(numbers[1]), share2 = T(1 - numbers[1]), square_gain = T(1 / corrections[1]);
        epsilon = T(numbers[2]);
    }
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        const Vector<T> v = entries.drift;
        const Vector<T> mean = entries.set_moment(0, fma(beta1, entries.moment(0), share1 * v));
        const Vector<T> square =
            entries.set_moment(1, fma(beta2, entries.moment(1), share2 * v * v));
        return mean / (sqrt(square * square_gain) + epsilon);
    }
};

// Adam's direction less decay * theta. The number by part is the decay.
template <class T> struct AdamWRule : AdamRule<T> {
    Vector<T> decay; // over the gain, which multiplies the whole direction

    explicit AdamWRule(const PartStep& step)
        : AdamRule<T>(step), decay(T(step.settings.by_part[step.part] / this->gain)) {}
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        return fnma(decay, entries.theta(), AdamRule<T>::operator()(entries));
    }
};

// d theta = p dt and dp = (v - gamma p) dt + sqrt(2 gamma tau) dW, where the one number is gamma. A
// step of time h adds h v to p, moves theta for h / 2, applies the friction and the noise exactly,
// and moves theta for another h / 2. In a quadratic well, theta and p then have their exact
// stationary variances at any stable h.
template <class T> struct KineticRule : RuleDefaults {
    static constexpr double gain = 0.5;
    static constexpr bool takes_noise = true;
    T time, lost, deviation; // h; the share of p that friction takes; the size of the noise

    explicit KineticRule(const PartStep& step) : time(T(step.time)) {
        const double share = -__builtin_expm1(-step.settings.numbers[0] * step.time);
        lost = T(share), deviation = T(__builtin_sqrt(step.temperature * share * (2 - share)));
    }
    RHOFLOW_INLINE Vector<T> operator()(const Entries<T>& entries) const {
        using V = Vector<T>;
        const V before = fma(V(time), entries.drift, entries.moment(0));
        V after = fnma(V(lost), before, before);
        if (deviation > 0) after = fma(V(deviation), entries.normal(), after);
        return before + entries.set_moment(0, after);
    }
};

} // namespace rhoflow::RHOFLOW_ISA
