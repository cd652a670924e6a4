// What the rest of the core sees of the SIMD code for Langevin particles. Data only.
//
// Positions and gradients are [block][axis][lane]; one number for each particle is [block][lane].
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// With y = x - centre:
enum class Form {
    separable, // sum of gain[k] P(y[k]); `numbers` has P's coefficients, and then those of P'
    cosine,    // sum of -gain[k] cos(numbers[0] y[k])
    monomials, // numbers[j] times the factors of term j: their count, and then (axis, power) each
    mixture,   // -log sum of exp(c - p |x - m|^2 / 2), with (c, p, m) in `numbers` for each part
    radial,    // gain[0] times the activation of |y|, or for a Gaussian of precision |y|^2 / 2
    compiled   // without a gradient, it is differenced with the spacing gain[k]
};

// A user's own functions of one point, to which the time is appended if they are `timed`.
struct Compiled {
    double (*value)(int, double*, void*);
    double (*value_of_number)(double);
    void (*vector)(int, double*, double*, void*); // the gradient; without a value, a force
    void *value_data, *vector_data;
    bool timed;
};

template <class T> struct Term {
    Form form;
    Index count; // of coefficients, monomials or parts
    const T *centre, *gain, *numbers;
    const Index* factors;
    Activation<T> activation;
    Compiled compiled;
};

template <class T> struct Terms {
    const Term<T>* terms;
    Index count, dim;
    double time;
};

// The particles that exert a pair force: those that are alive.
template <class T> struct Sources {
    const T *x, *alive;
    Index count;
    const T* periods; // 0 on an open axis
};
inline constexpr Index sources_at_once = 16;

enum class Scheme { euler, leimkuhler_matthews, tamed, mala };

// One axis's walls; an absent one is infinite.
template <class T> struct Walls {
    T low, high;
    bool periodic;
    T exit_low, exit_high;
};

template <class T> struct WalkSettings {
    Scheme scheme;
    Index dim;
    std::uint64_t seed;
    const Walls<T>* walls;
    bool absorbs;
};

// A run of blocks of particles.
template <class T> struct Walkers {
    Index first, last, blocks; // the number of its first particle, and of the last one of all
    T *x, *alive;
    // Leimkuhler-Matthews: the last noise. MALA: the proposed displacement. Tamed: see taming.hpp.
    T* lag;
    double* exit_times;
    // Working memory. Noise comes four numbers at a time.
    T *gradient, *noise, *trial, *trial_gradient, *odds, *value, *trial_value;
};

struct WalkStep {
    std::uint64_t number;
    double time, size;
    const double* temperatures;
    bool fresh; // the working memory holds nothing from the step before
};

// Scratch holds a row of a block for each axis, time or part; for pairs, after 2 dim + 1 rows for
// each of `sources_at_once`.
template <class T> struct LangevinKernels {
    // See terms.hpp. `values` may be null.
    void (*add_terms)(const Terms<T>&, const T* x, Index blocks, T* gradients, T* values,
                      T* scratch);
    void (*add_pairs)(const Terms<T>&, const Sources<T>&, const T* x, T* gradient, T* value,
                      T* scratch);
    void (*add_moments)(const Term<T>&, Index dim, const T* x, const T* alive, Index blocks,
                        double* sums);
    // See langevin.hpp.
    void (*move)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&);
    Index (*accept)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&);
    // See taming.hpp.
    bool (*look_ahead)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&,
                       bool first_round);
};

} // namespace rhoflow
