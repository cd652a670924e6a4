// The table of kernels for Langevin particles in a potential. Data only; see kernels.hpp.
//
// Positions and gradients are laid out [block][axis][lane]. An array with one number for each
// particle is [block][lane]. A *block row* holds one number for each particle of a block.
#pragma once

#include "simd/kernels.hpp"

namespace rhoflow {

// The kinds of `Term`. In the formulas y = x - centre, and k runs over the axes.
enum class Form {
    // The sum of gain[k] P(y[k]). `numbers` has the `count` coefficients of the polynomial P,
    // ascending, and then those of P'.
    separable,
    // The sum of -gain[k] cos(numbers[0] y[k]).
    cosine,
    // The sum of `count` monomials in y, with the coefficients `numbers`. For each one, `factors`
    // has its number of factors, and then the axis and the power of each factor.
    monomials,
    // -log of the sum of exp(c - p |x - m|^2 / 2) over `count` components. `numbers` has c, p and
    // the vector m for each.
    mixture,
    // gain[0] times a piecewise activation of |y|, or times exp(-precision |y|^2 / 2) if the
    // activation is `Function::radial`.
    radial,
    // The user's own functions. Without a gradient, the value is differenced with the spacing
    // gain[k].
    compiled
};

// A user's own C functions of one point. Those that are not given are null. The time is appended to
// the point if they are `timed`.
struct Compiled {
    double (*value)(int size, double* point, void* data);
    double (*value_of_number)(double); // in place of `value`, for one dimension
    // Writes the gradient; or, if there is no value, a force, which points the other way.
    void (*vector)(int size, double* point, double* out, void* data);
    void *value_data, *vector_data; // passed on as `data`
    bool timed;
};

// One term of a potential or of an interaction. Its `Form` says what the other members mean.
template <class T> struct Term {
    Form form;
    Index count;
    const T *centre, *gain, *numbers;
    const Index* factors;
    Activation<T> activation;
    Compiled compiled;
};

// A sum of `count` terms in `dim` dimensions, at one time.
template <class T> struct Terms {
    const Term<T>* terms;
    Index count, dim;
    double time;
};

// The `count` particles that may exert a pair force. Those whose `alive` is 0 exert none.
template <class T> struct Sources {
    const T *x, *alive;
    Index count;
    const T* periods; // of each axis, or 0 if it is not periodic
};
// `add_pairs` evaluates the interaction for this many sources in one go.
inline constexpr Index sources_at_once = 16;

// The integration formulas; see langevin.hpp and taming.hpp.
enum class Scheme { euler, leimkuhler_matthews, tamed, mala };

// The walls on one axis. An absent wall lies at infinity.
template <class T> struct Walls {
    T low, high; // these reflect, or if the axis is periodic they are joined
    bool periodic;
    T exit_low, exit_high; // these absorb
};

// What stays the same throughout a simulation.
template <class T> struct WalkSettings {
    Scheme scheme;
    Index dim;
    std::uint64_t seed;
    const Walls<T>* walls; // for each axis
    bool absorbs;          // whether any axis has an absorbing wall
};

// A run of blocks of Langevin particles, with their working memory.
template <class T> struct Walkers {
    // The number of the run's first particle, and of the whole ensemble's last. They decide the
    // noise.
    Index first, last;
    Index blocks;
    T *x, *alive; // `alive` is 1, or 0 for an absorbed particle or a spare lane
    // What a scheme remembers. For Leimkuhler-Matthews it is the last noise, for MALA the proposed
    // displacement, and for the tamed scheme the last point and its gradient.
    T* lag;
    double* exit_times; // when each particle was absorbed
    // The rest is working memory. The caller fills in gradients and values, at x and at `trial`.
    T* gradient;
    T* noise; // [block][4][lane], since normals are drawn four at a time
    T *trial, *trial_gradient;
    // For MALA, the noise's part of the logarithm of the acceptance ratio. For the tamed scheme,
    // the share of the drift that is on trial.
    T* odds;
    T *value, *trial_value; // the potential, for MALA
};

// One step of a simulation.
struct WalkStep {
    std::uint64_t number; // how many steps came before
    double time, size;
    const double* temperatures; // for each axis
    bool fresh;                 // the working memory holds nothing from the step before
};

template <class T> struct LangevinKernels {
    // Adds the terms' gradients at `blocks` blocks of points to `gradients`, and their values to
    // `values` unless that is null. Scratch: dim + 1 block rows, and at least one for each
    // component of a mixture.
    void (*add_terms)(const Terms<T>&, const T* x, Index blocks, T* gradients, T* values,
                      T* scratch);

    // For one block and the interaction W that the terms make, adds the mean over the sources of
    // grad W(x - source) to `gradient`, and that of W / 2 to `value` unless that is null. Scratch:
    // (2 dim + 1) * sources_at_once block rows, followed by what `add_terms` needs.
    void (*add_pairs)(const Terms<T>&, const Sources<T>&, const T* x, T* gradient, T* value,
                      T* scratch);

    // Adds to sums[axis][2] the two sums over the living particles through which an interaction
    // acts: those of x and 1 for a quadratic, which is separable; or those of sin kx and cos kx for
    // a cosine.
    void (*add_moments)(const Term<T>&, Index dim, const T* x, const T* alive, Index blocks,
                        double* sums);

    // Takes one step from x and `gradient`. MALA only proposes it, in `trial`.
    void (*move)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&);

    // Accepts or rejects MALA's proposals, from the values and gradients at both points. Returns
    // how many it accepted.
    Index (*accept)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&);

    // Makes one round of the tamed scheme's search, which comes before `move`. Returns whether
    // there are trial points. If so, the caller fills in `trial_gradient` and calls it again.
    bool (*look_ahead)(const WalkSettings<T>&, const Walkers<T>&, const WalkStep&,
                       bool first_round);
};

} // namespace rhoflow
