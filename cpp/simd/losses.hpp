// The four losses, with samples along the lanes. f(c) and y(c) give the vectors of output c.
#pragma once

#include "simd/maths.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T, class Outputs> RHOFLOW_INLINE Vector<T> largest(Index outputs, Outputs f) {
    Vector<T> top = f(0);
    for (Index c = 1; c < outputs; ++c) top = max(top, f(c));
    return top;
}

// u(c) = -scale * dloss/df(c), where u(c) is a reference to a vector.
template <class T, class Outputs, class Labels, class Residuals>
RHOFLOW_INLINE void residual_of(Loss loss, Index outputs, Outputs f, Labels y, T scale,
                                Residuals u) {
    if (loss == Loss::square) {
        for (Index c = 0; c < outputs; ++c) u(c) = (y(c) - f(c)) * scale;
    } else if (loss == Loss::logistic) {
        u(0) = logistic(-y(0) * f(0)) * (y(0) * scale);
    } else if (loss == Loss::correlation) {
        for (Index c = 0; c < outputs; ++c) u(c) = y(c) * scale;
    } else {
        const Vector<T> top = largest<T>(outputs, f);
        // The label's 1 - p is the sum of the other classes', which keeps its digits as p nears 1.
        Vector<T> total = zero<T>(), others = zero<T>();
        for (Index c = 0; c < outputs; ++c) {
            total += u(c) = decay(top - f(c));
            others += select(y(c) == zero<T>(), u(c), zero<T>());
        }
        const Vector<T> share = scale / total;
        for (Index c = 0; c < outputs; ++c) u(c) = select(y(c) == zero<T>(), -u(c), others) * share;
    }
}

// The change in that residual, -scale * (d2loss/df2) df, when f changes by df.
template <class T, class Outputs, class Changes, class Residuals>
RHOFLOW_INLINE void residual_change_of(Loss loss, Index outputs, Outputs f, Changes df, T scale,
                                       Residuals du) {
    if (loss == Loss::softmax) {
        // Changes are taken from the top logit's, so that a confident row keeps its digits.
        const Vector<T> top = largest<T>(outputs, f);
        Vector<T> base = zero<T>(), total = zero<T>(), mean = zero<T>();
        for (Index c = 0; c < outputs; ++c) base = select(f(c) == top, df(c), base);
        for (Index c = 0; c < outputs; ++c) {
            total += du(c) = decay(top - f(c));
            mean = fma(du(c), df(c) - base, mean);
        }
        mean /= total;
        for (Index c = 0; c < outputs; ++c) du(c) *= (mean - (df(c) - base)) * (scale / total);
    } else if (loss == Loss::logistic) {
        const Vector<T> tail = logistic_tail(f(0));
        du(0) = fnma(tail, tail, tail) * df(0) * -scale;
    } else {
        for (Index c = 0; c < outputs; ++c) du(c) = df(c) * (loss == Loss::square ? -scale : T(0));
    }
}

template <class T, class Outputs, class Labels>
RHOFLOW_INLINE Vector<T> loss_of(Loss loss, Index outputs, Outputs f, Labels y) {
    if (loss == Loss::logistic) return log_one_plus_exp(-y(0) * f(0));
    if (loss == Loss::correlation) return T(1) - y(0) * f(0);
    Vector<T> sum = zero<T>();
    if (loss == Loss::square) {
        for (Index c = 0; c < outputs; ++c) sum = fma(y(c) - f(c), y(c) - f(c), sum);
        return sum * T(0.5);
    }
    // The top logit's term, 1, stays out of the sum, so that a small loss keeps its digits.
    const Vector<T> top = largest<T>(outputs, f);
    Vector<T> shortfall = zero<T>(), ties(T(-1));
    for (Index c = 0; c < outputs; ++c) {
        const Vector<T> gap = top - f(c);
        sum += select(gap == zero<T>(), zero<T>(), decay(gap));
        ties += select(gap == zero<T>(), Vector<T>(T(1)), zero<T>());
        shortfall = fma(y(c), gap, shortfall);
    }
    return shortfall + log1p(sum + ties);
}

// 1 where the predicted class is the label. Ties go to the first class; f = 0 counts as -1.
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
