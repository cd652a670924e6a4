// The losses and their derivatives, with samples along the lanes.
//
//     square        |y - f|^2 / 2
//     logistic      log(1 + exp(-y f)), for y = 1 or -1, summed over the outputs
//     softmax       -log softmax(f) . y, for a one-hot y
//     correlation   1 - y f
//     of_error      g(y - f), summed over the outputs, for the loss's profile g
//     of_margin     g(y f), likewise
//
// The arguments f, y and df are callables: f(c) returns the vector of output c. The results u(c)
// and du(c) return references to such vectors. Only the first `used` lanes hold samples of their
// own. The compiler reports any `switch` that lacks a new loss.
#pragma once

#include "simd/activations.hpp"
#include "simd/network_data.hpp"

namespace rhoflow::RHOFLOW_ISA {

// Returns one output's loss, and its two derivatives in f, under a loss that has a profile. The
// lanes from `used` on repeat the first.
template <class T>
__attribute__((noinline)) Jet<T> profile_jet(Loss loss, Index used, Vector<T> f, Vector<T> y) {
    const bool of_margin = loss.formula == LossFormula::of_margin;
    alignas(vector_alignment) T argument[lanes<T>], value[lanes<T>], slope[lanes<T>],
        curvature[lanes<T>];
    store(argument, of_margin ? y * f : y - f);
    double z[lanes<T>];
    for (Index lane = 0; lane < lanes<T>; ++lane) z[lane] = argument[lane];
    ScalarJet jets[lanes<T>];
    loss.profile->evaluate(z, used, jets);
    store(value, Vector<T>(T(jets[0].value)));
    store(slope, Vector<T>(T(jets[0].slope)));
    store(curvature, Vector<T>(T(jets[0].curvature)));
    for (Index lane = 1; lane < used; ++lane) {
        value[lane] = T(jets[lane].value);
        slope[lane] = T(jets[lane].slope);
        curvature[lane] = T(jets[lane].curvature);
    }
    const Vector<T> dz_df = of_margin ? y : Vector<T>(T(-1));
    return {load(value), load(slope) * dz_df, load(curvature) * (dz_df * dz_df)};
}

// Returns weight * value. A sample of no weight counts for nothing, even if its value overflows.
template <class T> RHOFLOW_INLINE Vector<T> weighted(Vector<T> weight, Vector<T> value) {
    return select(weight == zero<T>(), zero<T>(), weight * value);
}

// Returns the number of lanes that hold samples, in the tile's vector that begins at this sample.
template <class T> RHOFLOW_INLINE Index used_lanes(const Tile<T>& tile, Index first) {
    return tile.count - first < lanes<T> ? tile.count - first : lanes<T>;
}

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
RHOFLOW_INLINE void residual_of(Loss loss, Index used, Index outputs, Outputs f, Labels y, T scale,
                                Residuals u) {
    switch (loss.formula) {
    case LossFormula::square:
        for (Index c = 0; c < outputs; ++c) u(c) = (y(c) - f(c)) * scale;
        break;
    case LossFormula::logistic:
        for (Index c = 0; c < outputs; ++c) u(c) = logistic(-y(c) * f(c)) * (y(c) * scale);
        break;
    case LossFormula::softmax: softmax_residual(outputs, f, y, scale, u); break;
    case LossFormula::correlation:
        for (Index c = 0; c < outputs; ++c) u(c) = y(c) * scale;
        break;
    case LossFormula::of_error:
    case LossFormula::of_margin:
        for (Index c = 0; c < outputs; ++c)
            u(c) = profile_jet<T>(loss, used, f(c), y(c)).slope * -scale;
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
template <class T, class Outputs, class Labels, class Changes, class Residuals>
RHOFLOW_INLINE void residual_change_of(Loss loss, Index used, Index outputs, Outputs f, Labels y,
                                       Changes df, T scale, Residuals du) {
    const auto multiple_of_change = [&](T factor) RHOFLOW_INLINE_LAMBDA {
        for (Index c = 0; c < outputs; ++c) du(c) = df(c) * factor;
    };
    switch (loss.formula) {
    case LossFormula::square: multiple_of_change(-scale); break;
    case LossFormula::logistic:
        for (Index c = 0; c < outputs; ++c) {
            const Vector<T> tail = logistic_tail(f(c));
            du(c) = fnma(tail, tail, tail) * df(c) * -scale;
        }
        break;
    case LossFormula::softmax: softmax_residual_change(outputs, f, df, scale, du); break;
    case LossFormula::correlation: multiple_of_change(0); break;
    case LossFormula::of_error:
    case LossFormula::of_margin:
        for (Index c = 0; c < outputs; ++c)
            du(c) = profile_jet<T>(loss, used, f(c), y(c)).curvature * df(c) * -scale;
        break;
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
RHOFLOW_INLINE Vector<T> loss_of(Loss loss, Index used, Index outputs, Outputs f, Labels y) {
    Vector<T> sum = zero<T>();
    switch (loss.formula) {
    case LossFormula::square:
        for (Index c = 0; c < outputs; ++c) sum = fma(y(c) - f(c), y(c) - f(c), sum);
        return sum * T(0.5);
    case LossFormula::logistic:
        for (Index c = 0; c < outputs; ++c) sum += log_one_plus_exp(-y(c) * f(c));
        return sum;
    case LossFormula::softmax: return softmax_loss<T>(outputs, f, y);
    case LossFormula::correlation: return T(1) - y(0) * f(0);
    case LossFormula::of_error:
    case LossFormula::of_margin:
        for (Index c = 0; c < outputs; ++c) sum += profile_jet<T>(loss, used, f(c), y(c)).value;
        return sum;
    }
    unsupported_case();
}

// Returns whether each output's target is a sign of its own, and not an entry of a one-hot row.
RHOFLOW_INLINE bool compares_signs(Loss loss) {
    switch (loss.formula) {
    case LossFormula::logistic:
    case LossFormula::correlation:
    case LossFormula::of_margin: return true;
    case LossFormula::square:
    case LossFormula::softmax:
    case LossFormula::of_error: return false;
    }
    unsupported_case();
}

// Returns 1 where the predicted class is the label, and 0 elsewhere. Ties go to the first class.
// Where the targets are signs, it returns the share of the outputs that have the right sign, and
// f = 0 counts as -1.
template <class T, class Outputs, class Labels>
RHOFLOW_INLINE Vector<T> correct(Loss loss, Index outputs, Outputs f, Labels y) {
    if (outputs == 1 || compares_signs(loss)) {
        Vector<T> right = zero<T>();
        for (Index c = 0; c < outputs; ++c)
            right += select(select(f(c) > zero<T>(), y(c), -y(c)) > zero<T>(), Vector<T>(T(1)),
                            zero<T>());
        return right / T(outputs);
    }
    Vector<T> top = f(0), hit = y(0);
    for (Index c = 1; c < outputs; ++c) {
        hit = select(f(c) > top, y(c), hit);
        top = max(top, f(c));
    }
    return hit;
}

} // namespace rhoflow::RHOFLOW_ISA
