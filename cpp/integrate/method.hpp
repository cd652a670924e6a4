// The interface of an integration method, which takes one step of a given length and says what that
// costs. To add a method, subclass `Method`, list it in `MethodNumber` and make it in `Path`'s
// constructor.
#pragma once

#include "integrate/field.hpp"

namespace rhoflow {

template <class T> class Method {
  public:
    // Where a step begins.
    struct Start {
        const Buffer<T>&y, &velocity; // the state, and the field there
        double radius;                // a bound on the spectral radius of the Jacobian at y
        const Buffer<T>* lifted;      // the lifted unknowns as the last step left them, or null
    };

    virtual ~Method() = default;

    // The power p for which the error estimate of a step of length h is proportional to h^p.
    virtual int error_power() const = 0;
    // The largest error estimate to allow in each step, for a global error of about `accuracy`.
    virtual double step_tolerance(double accuracy) const = 0;

    // The longest step that is stable when the Jacobian has this spectral radius. It may be
    // infinite.
    virtual double longest_stable_step(double radius) const = 0;
    // Whether a step damps the stiff modes fully, however long it is. It then ends on the slow
    // manifold, the set of states at which those modes have died away.
    virtual bool ends_on_slow_manifold() const { return false; }
    // After such a step, evaluates the field at its end without the noise that the stiff modes add,
    // if the method can. The result is not returned: it is for the field's events to read.
    virtual void evaluate_on_slow_manifold(PathStep<T>&) {}
    // The work of a step of this length, when the Jacobian has this spectral radius.
    virtual double work(double length, double radius) const = 0;

    // A step is taken in two calls. The first writes step.chord for a step of step.length, and may
    // use the step's other arrays as scratch. It returns false if no step of this length can be
    // taken.
    virtual bool begin(const Start& start, PathStep<T>& step) = 0;
    // The second writes step.error and step.bends, after the caller has set step.end and
    // step.end_velocity.
    virtual void finish(const Start& start, PathStep<T>& step) = 0;

    // Replaces `change`, a constant perturbation of the velocity, by the distance that it would
    // have moved the end of the last step, which had this length.
    virtual void respond(double length, Buffer<T>& change) {
        for_each_entry(change, [h = T(length), v = change.data()](Index i) { v[i] *= h; });
    }
};

// Writes out = base + gain * (the sum over j < count of weights[j] * terms[j]). `base` may be null,
// and `out` may be one of the terms.
template <class T>
void combine(const T* base, int count, const double* weights, double gain, const T* const* terms,
             Buffer<T>& out) {
    constexpr Index run = 256; // this many partial sums stay in the L1 cache from term to term
    parallel_for(ceil_divide(out.size(), run), double(run * count) * sizeof(T) / 16,
                 [&](Range own) {
                     for (Index first = own.begin * run;
                          first < std::min(own.end * run, out.size()); first += run) {
                         const Index size = std::min(run, out.size() - first);
                         T sums[run];
                         std::fill_n(sums, size, T(0));
                         // Terms are added in pairs. An odd last one is paired with 0 times itself.
                         for (int j = 0; j < count; j += 2) {
                             const int next = std::min(j + 1, count - 1);
                             const T one = T(gain * weights[j]),
                                     other = next > j ? T(gain * weights[next]) : 0;
                             const T *left = terms[j] + first, *right = terms[next] + first;
                             for (Index i = 0; i < size; ++i)
                                 sums[i] += one * left[i] + other * right[i];
                         }
                         if (base)
                             for (Index i = 0; i < size; ++i) sums[i] += base[first + i];
                         std::copy_n(sums, size, out.data() + first);
                     }
                 });
}

} // namespace rhoflow
