// The right-hand side of dy/dt = F(y), with all that a path needs to know about it.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "integrate/step.hpp"

namespace rhoflow {

inline double hashed(Index entry, Index draw) {
    std::uint64_t bits =
        (std::uint64_t(entry + 1) + (std::uint64_t(draw) << 40)) * 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 31)) * 0xD1B54A32D192ED03;
    return double(std::int64_t(bits)) * 0x1p-63;
}

// The linear systems of an implicit step, with J = dF/dy.
//
// A field may be of the form F(y) = V(y, g(y)), and stiff mostly through g. Its slow paths then run
// along a curved valley. A stage that cuts across the curve meets large forces, which holds the
// number of steps at the cube root of the time. So g can be lifted: it becomes an unknown p of its
// own, with dy/dt = V(y, p) and 0 = g(y) - p. The matrix stays the same, and the large forces are
// only ever met through it.
template <class T> class Linearisation {
  public:
    virtual ~Linearisation() = default;

    // The size of p, or 0 if nothing is lifted. g is then the field's predictions.
    virtual Index lifted_size() const { return 0; }
    // Writes V(y, p) and g(y) - p.
    virtual void evaluate_lifted([[maybe_unused]] const Buffer<T>& y,
                                 [[maybe_unused]] const Buffer<T>& p,
                                 [[maybe_unused]] Buffer<T>& velocity,
                                 [[maybe_unused]] Buffer<T>& mismatch) {}

    // Prepares to solve with shift I - J at y, where the field is `velocity`. If anything is
    // lifted, that was the last evaluation. Returns false if J has a mode that grows faster than
    // `shift`, since an implicit step would damp that mode instead.
    virtual bool factor(const Buffer<T>& y, const Buffer<T>& velocity, double shift) = 0;

    // Replaces r and d by the x and q for which (shift I - dV/dy) x - (dV/dp) q = r, and
    // q - (dg/dy) x = d. With nothing lifted, or d = 0, that is x = (shift I - J)^-1 r.
    virtual void solve(Buffer<T>& r, Buffer<T>& d) = 0;

    // The cost of each of those, in vector operations.
    virtual double factor_work() const = 0;
    virtual double solve_work() const = 0;
};

// For a field that is smooth in each of several regimes. It stays in one during a step.
template <class T> class Events {
  public:
    // An event may be handled late, so long as that moves part p by under tolerance * scales[p].
    struct Allowance {
        double tolerance, spectral_radius;
        const Buffer<double>& scales;
        bool may_cut; // whether the step's interpolant is good enough to go on from
    };

    virtual ~Events() = default;

    // Notes the regime at the state last evaluated, from which a step is about to be taken.
    virtual void begin_step(const Buffer<T>& y) = 0;
    // Goes back to that regime.
    virtual void undo_step() = 0;

    // Cuts the step from y short where its events demand that, and changes the regime. It updates
    // the step's end and the velocity there, which were the last to be evaluated. If it must cut
    // and may not, it only sets step.kept_share, and returns false.
    virtual bool settle(const Buffer<T>& y, PathStep<T>& step, const Allowance& allowance) = 0;
};

template <class T> class Field {
  public:
    virtual ~Field() = default;

    void evaluate(const Buffer<T>& y, Buffer<T>& velocity) {
        ++evaluations;
        compute_velocity(y, velocity);
    }

    // Moves y back onto the set where the flow lives.
    virtual void constrain(Buffer<T>& y) = 0;

    // The numbers that the user's tolerance refers to.
    virtual void predict(const Buffer<T>& y, Buffer<T>& predictions) = 0;
    // The same, for the state last evaluated.
    virtual const Buffer<T>& last_predictions(const Buffer<T>& y) = 0;

    // The entries of y fall into parts, each of which is followed on its own scale. This gives the
    // sum of squares in each part of a vector.
    virtual void part_squares(const Buffer<T>& vector, Buffer<double>& squares) const = 0;

    // A part may grow far beyond the distance over which F bends. Its errors are then measured
    // against this, and not against its own size.
    virtual double largest_scale([[maybe_unused]] Index part) const { return INFINITY; }

    // Writes a fixed pseudo-random number between -1 and 1 for each entry. It depends on the draw
    // and on what the entry stands for, and not on where or on which process that is stored.
    virtual void fill_hashed(Index draw, Buffer<T>& out) const {
        for_each_entry(out, [&](Index i) { out[i] = T(hashed(i, draw)); });
    }

    // The sum of a number over the processes that share the state.
    virtual double sum_over_ranks(double value) const { return value; }

    virtual Linearisation<T>* linearisation() = 0;  // null if there are no implicit steps
    virtual Events<T>* events() { return nullptr; } // null if there are none

    Index part_count = 0;
    // These entries are in no part. They are logarithms, so their absolute error is what matters.
    Range logarithms{0, 0};
    double prediction_scale = 1;     // the natural size of a prediction
    bool predictions_grow = false;   // without bound, so that their own size is their scale
    double finest_length = INFINITY; // over which F may bend, if that is far below the size of y
    double evaluation_work = 0;      // in vector operations
    double precision = std::numeric_limits<T>::epsilon(); // of the arithmetic in F
    Index evaluations = 0;

  protected:
    virtual void compute_velocity(const Buffer<T>& y, Buffer<T>& velocity) = 0;
};

} // namespace rhoflow
