// The interfaces through which the integrator sees an equation dy/dt = F(y).
//
// `Field` is the right-hand side F. A field may also offer a `Linearisation`, which allows implicit
// steps, and `Events`, if F is only piecewise smooth. The state y is a flat array of n numbers.
//
// Costs, called work, are rough counts of SIMD vector operations. They are never timings, so that
// the choices made from them are the same in every run.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "integrate/step.hpp"

namespace rhoflow {

// A pseudo-random number between -1 and 1 that depends only on the two arguments.
inline double hashed(Index entry, Index draw) {
    std::uint64_t bits =
        (std::uint64_t(entry + 1) + (std::uint64_t(draw) << 40)) * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 31)) * 0xD1B54A32D192ED03;
    return double(std::int64_t(bits)) * 0x1p-63;
}

// The linear systems of an implicit step. J = dF/dy is the field's Jacobian.
//
// A field may have the form F(y) = V(y, g(y)), where g gives its predictions, and be stiff mostly
// through g. Its slow solutions then run along a curved valley. A stage that cuts across the curve
// meets large forces, so that the number of steps grows as the cube root of the time. The cure is
// to lift g: it becomes an unknown p of its own, with dy/dt = V(y, p) and 0 = g(y) - p. The step's
// matrix stays the same, and the large forces are only ever met through that matrix.
template <class T> class Linearisation {
  public:
    virtual ~Linearisation() = default;

    // The number of lifted unknowns p, or 0 if nothing is lifted.
    virtual Index lifted_size() const { return 0; }
    // Writes V(y, p) to `velocity` (n) and g(y) - p to `mismatch` (lifted_size). It is called only
    // if lifted_size() > 0.
    virtual void evaluate_lifted([[maybe_unused]] const Buffer<T>& y,
                                 [[maybe_unused]] const Buffer<T>& p,
                                 [[maybe_unused]] Buffer<T>& velocity,
                                 [[maybe_unused]] Buffer<T>& mismatch) {}

    // Factors the matrix shift I - J at the state y, where the field's value is `velocity`. If
    // anything is lifted, y must be the state last evaluated. Both arrays must outlive the calls of
    // `solve`. Returns false if J has a mode that grows at a rate above `shift`, since an implicit
    // step would wrongly damp that mode.
    virtual bool factor(const Buffer<T>& y, const Buffer<T>& velocity, double shift) = 0;

    // Solves with the last factors. It replaces r (n) and d (lifted_size) by the x and q for which
    //
    //     (shift I - dV/dy) x - (dV/dp) q = r,    q - (dg/dy) x = d.
    //
    // With nothing lifted, or with d = 0, that gives x = (shift I - J)^-1 r.
    virtual void solve(Buffer<T>& r, Buffer<T>& d) = 0;

    // The work of one call of `factor`, and of one call of `solve`.
    virtual double factor_work() const = 0;
    virtual double solve_work() const = 0;
};

// The events of a piecewise smooth field. Such a field has several regimes, and is smooth in each.
// The regime is fixed while a step is taken, and an event is a moment at which it should change.
template <class T> class Events {
  public:
    // How inexactly a step's events may be handled.
    struct Allowance {
        // An event may be handled late if that moves each part p by under tolerance * scales[p].
        double tolerance;
        double spectral_radius;       // of the Jacobian: the fastest rate at which forces change
        const Buffer<double>& scales; // (part_count), from `ErrorMeasure`
        bool may_cut; // whether the interpolant is accurate enough for the step to end on it
    };

    virtual ~Events() = default;

    // Records the regime before a step from y, which must be the state last evaluated.
    virtual void begin_step(const Buffer<T>& y) = 0;
    // Restores the regime that `begin_step` recorded, so that the step can be taken again.
    virtual void undo_step() = 0;

    // Handles the events of `step`, which starts at y and whose end is the state last evaluated. It
    // cuts the step short if its events demand that, changes the regime, updates step.end and
    // step.end_velocity, and returns true. If the step must be cut and the allowance forbids that,
    // it only sets step.kept_share to where the step should end, and returns false.
    virtual bool settle(const Buffer<T>& y, PathStep<T>& step, const Allowance& allowance) = 0;
};

// The right-hand side F, with what the integrator needs to measure errors in its state. A subclass
// defines the pure virtual functions, and sets the public numbers in its constructor.
template <class T> class Field {
  public:
    virtual ~Field() = default;

    // Writes F(y) to `velocity` (n). This y is then "the state last evaluated".
    void evaluate(const Buffer<T>& y, Buffer<T>& velocity) {
        ++evaluations;
        compute_velocity(y, velocity);
    }

    // Moves y back onto the set to which the flow is confined, such as a sphere, if there is one.
    virtual void constrain(Buffer<T>& y) = 0;

    // Writes the predictions at y. These are the numbers that the user's tolerance refers to.
    virtual void predict(const Buffer<T>& y, Buffer<T>& predictions) = 0;
    // Returns the predictions at y, which must be the state last evaluated. A field that found them
    // along with its velocity need not compute them again.
    virtual const Buffer<T>& last_predictions(const Buffer<T>& y) = 0;

    // The entries of y are grouped into parts, such as one particle's w, and each part's error is
    // measured against that part's own size. This writes to `squares` (part_count) the sum of the
    // squares of each part of `vector` (n).
    virtual void part_squares(const Buffer<T>& vector, Buffer<double>& squares) const = 0;

    // An upper limit on the size against which a part's error is measured. A part may grow far
    // beyond the distance over which F bends, and an error that is small beside it may then matter.
    virtual double largest_scale([[maybe_unused]] Index part) const { return INFINITY; }

    // Writes a pseudo-random number between -1 and 1 to each entry of `out` (n). The number depends
    // on `draw` and on what the entry stands for, but not on where or on which rank it is stored.
    virtual void fill_hashed(Index draw, Buffer<T>& out) const {
        for_each_entry(out, [&](Index i) { out[i] = T(hashed(i, draw)); });
    }

    // Returns the sum of `value` over the MPI ranks that share the state.
    virtual double sum_over_ranks(double value) const { return value; }

    // The field's linear systems, or null if it allows no implicit steps.
    virtual Linearisation<T>* linearisation() = 0;
    // The field's events, or null if it is smooth.
    virtual Events<T>* events() { return nullptr; }

    Index part_count = 0;
    // The entries of y that hold logarithms. They belong to no part, since their absolute error is
    // what matters.
    Range logarithms{0, 0};
    // The natural size of a prediction, against which errors in the predictions are measured.
    double prediction_scale = 1;
    // Whether the predictions grow without bound. Their own size is then used, once it is larger.
    bool predictions_grow = false;
    // The shortest distance over which F may bend, if that is far below the size of y.
    double finest_length = INFINITY;
    double evaluation_work = 0;                           // the work of one call of `evaluate`
    double precision = std::numeric_limits<T>::epsilon(); // the relative rounding error of F
    Index evaluations = 0; // the number of calls of `evaluate` so far

  protected:
    // Writes F(y) to `velocity`. Callers go through `evaluate`, which counts the calls.
    virtual void compute_velocity(const Buffer<T>& y, Buffer<T>& velocity) = 0;
};

} // namespace rhoflow
