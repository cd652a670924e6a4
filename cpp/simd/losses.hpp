// The losses and their derivatives, with samples along the lanes.
//
//     square        |y - f|^2 / 2
//     logistic      log(1 + exp(-y f)), for y = 1 or -1
//     softmax       -log softmax(f) . y, for a one-hot y
//     correlation   1 - y f
//
// The arguments f, y and df are callables: f(c) returns the vector of output c. The results u(c)
// and du(c) return references to such vectors. The compiler reports any `switch` that lacks a new
// loss.
#pragma once

#include "simd/maths.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns the largest of the outputs.
template <class T, class Outputs> RHOFLOW_INLINE Vector<T> largest(Index outputs, Outputs f) {
    Vector<T> top = f(0);
    for (Index c = 1; c < outputs; ++c) top = max(top, f(c));
    return top;
}

// u = scale * (y - softmax(f)). The label's 1 - p is taken as the sum of the other classes'
// probabilities, which keeps its digits as p nears 1.
template <class T, class Outputs, class Labels, class Residuals>
RHOFLOW_INLINE void softmax_residual(Index outputs, Outputs f, Labels y, T scale, Residuals u) {
    const Vector<T> top = largest<T>(outputs, f);
    Vector<T> total = zero<T>(), others = zero<T>();
    for (Index c = 0; c < outputs; ++c) {
        total += u(c) = exp_minus(top - f(c));
        others += select(y(c) == zero<T>(), u(c), zero<T>());
    }
    const Vector<T> share = scale / total;
    for (Index c = 0; c < outputs; ++c) u(c) = select(y(c) == zero<T>(), -u(c), others) * share;
}

// Writes the residuals, u = -scale * dloss/df.
template <class T, class Outputs, class Labels, class Residuals>
RHOFLOW_INLINE void residual_of(Loss loss, Index outputs, Outputs f, Labels y, T scale,
                                Residuals u) {
    switch (loss) {
    case Loss::square:
        for (Index c = 0; c < outputs; ++c) u(c) = (y(c) - f(c)) * scale;
        break;
    case Loss::logistic: u(0) = logistic(-y(0) * f(0)) * (y(0) * scale); break;
    case Loss::softmax: softmax_residual(outputs, f, y, scale, u); break;
    case Loss::correlation:
        for (Index c = 0; c < outputs; ++c) u(c) = y(c) * scale;
        break;
    }
}

// du = -scale * p (df - p . df), with p = softmax(f). The changes are measured from that of the top
// logit, so that a confident prediction keeps its digits.
template <class T, class Outputs, class Changes, class Residuals>
RHOFLOW_INLINE void softmax_residual_change(Index outputs, Outputs f, Changes df, T scale,
                                            Residuals du) {
    const Vector<T> top = largest<T>(outputs, f);
    Vector<T> base = zero<T>(), total = zero<T>(), mean = zero<T>();
    for (Index c = 0; c < outputs; ++c) base = select(f(c) == top, df(c), base);
    for (Index c = 0; c < outputs; ++c) {
        total += du(c) = exp_minus(top - f(c));
        mean = fma(du(c), df(c) - base, mean);
    }
    mean /= total;
    for (Index c = 0; c < outputs; ++c) du(c) *= (mean - (df(c) - base)) * (scale / total);
}

// Writes the change in the residuals when f changes by df, du = -scale * (d2loss/df2) df.
template <class T, class Outputs, class Changes, class Residuals>
RHOFLOW_INLINE void residual_change_of(Loss loss, Index outputs, Outputs f, Changes df, T scale,
                                       Residuals du) {
    const auto multiple_of_change = [&](T factor) RHOFLOW_INLINE_LAMBDA {
        for (Index c = 0; c < outputs; ++c) du(c) = df(c) * factor;
    };
    switch (loss) {
    case Loss::square: multiple_of_change(-scale); break;
    case Loss::logistic: {
        const Vector<T> tail = logistic_tail(f(0));
        du(0) = fnma(tail, tail, tail) * df(0) * -scale;
        break;
    }
    case Loss::softmax: softmax_residual_change(outputs, f, df, scale, du); break;
    case Loss::correlation: multiple_of_change(0); break;
    }
}

// The top logit's term in the sum of exponentials is 1. It stays out of the sum and is left to
// log1p, so that a small loss keeps its digits.
template <class T, class Outputs, class Labels>
RHOFLOW_INLINE Vector<T> softmax_loss(Index outputs, Outputs f, Labels y) {
    const Vector<T> top = largest<T>(outputs, f);
    Vector<T> sum = zero<T>(), shortfall = zero<T>(), ties(T(-1));
    for (Index c = 0; c < outputs; ++c) {
        const Vector<T> gap = top - f(c);
        sum += select(gap == zero<T>(), zero<T>(), exp_minus(gap));
        ties += select(gap == zero<T>(), Vector<T>(T(1)), zero<T>());
        shortfall = fma(y(c), gap, shortfall);
    }
    return shortfall + log1p(sum + ties);
}

// Returns each sample's loss.
template <class T, class Outputs, class Labels>
RHOFLOW_INLINE Vector<T> loss_of(Loss loss, Index outputs, Outputs f, Labels y) {
    switch (loss) {
    case Loss::square: {
        Vector<T> sum = zero<T>();
        for (Index c = 0; c < outputs; ++c) sum = fma(y(c) - f(c), y(c) - f(c), sum);
        return sum * T(0.5);
    }
    case Loss::logistic: return log_one_plus_exp(-y(0) * f(0));
    case Loss::softmax: return softmax_loss<T>(outputs, f, y);
    case Loss::correlation: return T(1) - y(0) * f(0);
    }
    unsupported_case();
}

// Returns 1 where the predicted class is the label, and 0 elsewhere. Ties go to the first class.
// With one output the class is the sign of f, and f = 0 counts as -1.
template <class T, class Outputs, class Labels>
RHOFLOW_INLINE Vector<T> correct(Index outputs, Outputs f, Labels y) {
    if (outputs == 1)
        return select(select(f(0) > zero<T>(), y(0), -y(0)) > zero<T>(), Vector<T>(T(1)),
                      zero<T>());
    Vector<T> top = f(0), hit = y(0);
    for (Index c = 1; c < outputs; ++c) {
        hit = select(f(c) > top, y(c), hit);
        top = max(top, f(c));
    }
    return hit;
}

} // namespace rhoflow::RHOFLOW_ISA
