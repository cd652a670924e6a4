// An integration method: how to take one step of a given length, and what that costs.
#pragma once

#include "integrate/field.hpp"

namespace rhoflow {

template <class T> class Method {
  public:
    // Where a step begins. `radius` bounds the spectral radius of the Jacobian there.
    struct Start {
        const Buffer<T>&y, &velocity;
        double radius;
        const Buffer<T>* lifted; // as the step before left it, or null
    };

    virtual ~Method() = default;

    // The error estimate of a step of length h goes as this power of h.
    virtual int error_power() const = 0;
    // What that estimate may be in each step, for a global error of about `accuracy`.
    virtual double step_tolerance(double accuracy) const = 0;

    virtual double longest_stable_step(double radius) const = 0;
    // Whether a step damps the stiff modes fully, however long it is.
    virtual bool ends_on_slow_manifold() const { return false; }
    // After such a step, evaluates the field at its end without the stiff modes' noise, if it can.
    virtual void evaluate_on_slow_manifold(PathStep<T>&) {}
    // The cost of a step, in vector operations.
    virtual double work(double length, double radius) const = 0;

    // Fills in the chord of a step of step.length, and may use its other arrays as scratch. Returns
    // false if no step of this length can be taken.
    virtual bool begin(const Start& start, PathStep<T>& step) = 0;
    // Fills in the error and the bends, once the caller has the step's end and the velocity there.
    virtual void finish(const Start& start, PathStep<T>& step) = 0;

    // Replaces a constant change in the velocity by what it would do to the last step's end.
    virtual void respond(double length, Buffer<T>& change) {
        for_each_entry(change, [h = T(length), v = change.data()](Index i) { v[i] *= h; });
    }
};

// out = base + sum over j < count of weights[j] * terms[j]. `base` may be null, and `out` a term.
template <class T>
void combine(const T* base, int count, const double* weights, double gain, const T* const* terms,
             Buffer<T>& out) {
    constexpr Index run = 256; // entries, which stay in the nearest cache from term to term
    parallel_for(ceil_divide(out.size(), run), double(run * count) * sizeof(T) / 16,
                 [&](Range own) {
                     for (Index first = own.begin * run;
                          first < std::min(own.end * run, out.size()); first += run) {
                         const Index size = std::min(run, out.size() - first);
                         T sums[run];
                         std::fill_n(sums, size, T(0));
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
