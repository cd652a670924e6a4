// The values and gradients of the terms of a potential. `Form` gives each kind's formula.
#pragma once

#include "simd/langevin_kernels.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T> RHOFLOW_INLINE void add_to(T* at, Vector<T> more) { store(at, load(at) + more); }

// One vector of points, with the gradients and values that terms add to. Axes lie a block row
// apart, and `value` is null if no values are wanted.
template <class T> struct Points {
    const T* x;
    T *gradient, *value;

    // Returns x - centre on one axis.
    RHOFLOW_INLINE Vector<T> from(const T* centre, Index axis) const {
        return load(x + axis * block_size<T>) - centre[axis];
    }
    RHOFLOW_INLINE Vector<T> squared_distance(const T* centre, Index dim) const {
        Vector<T> sum = zero<T>();
        for (Index axis = 0; axis < dim; ++axis)
            sum = fma(from(centre, axis), from(centre, axis), sum);
        return sum;
    }
    RHOFLOW_INLINE void add_slope(Index axis, Vector<T> slope) const {
        add_to(gradient + axis * block_size<T>, slope);
    }
    // Returns the other half of the block.
    RHOFLOW_INLINE Points upper() const {
        return {x + lanes<T>, gradient + lanes<T>, value ? value + lanes<T> : value};
    }
};

// Evaluates a polynomial that has `count` coefficients, on both halves of a block.
template <class T>
RHOFLOW_INLINE Both<Vector<T>> horner(const T* ascending, Index count, Both<Vector<T>> y) {
    Both<Vector<T>> sum{Vector<T>(ascending[count - 1]), Vector<T>(ascending[count - 1])};
    for (Index k = count - 2; k >= 0; --k)
        sum = {fma(sum[0], y[0], Vector<T>(ascending[k])),
               fma(sum[1], y[1], Vector<T>(ascending[k]))};
    return sum;
}

template <class T>
RHOFLOW_INLINE void add_separable(const Term<T>& term, Index dim, Both<Points<T>> p) {
    for (Index axis = 0; axis < dim; ++axis) {
        const Both<Vector<T>> y{p[0].from(term.centre, axis), p[1].from(term.centre, axis)};
        const T gain = term.gain[axis];
        const Both<Vector<T>> slope = horner(term.numbers + term.count, term.count - 1, y);
        p[0].add_slope(axis, gain * slope[0]), p[1].add_slope(axis, gain * slope[1]);
        if (!p[0].value) continue;
        const Both<Vector<T>> value = horner(term.numbers, term.count, y);
        add_to(p[0].value, gain * value[0]), add_to(p[1].value, gain * value[1]);
    }
}

template <class T> void add_cosine(const Term<T>& term, Index dim, Points<T> p) {
    for (Index axis = 0; axis < dim; ++axis) {
        const auto [sine, cosine] = sincos(term.numbers[0] * p.from(term.centre, axis));
        p.add_slope(axis, term.gain[axis] * term.numbers[0] * sine);
        if (p.value) add_to(p.value, -term.gain[axis] * cosine);
    }
}

template <class T> void add_monomials(const Term<T>& term, Index, Points<T> p) {
    const Index* factors = term.factors;
    for (Index j = 0; j < term.count; ++j, factors += 1 + 2 * factors[0]) {
        // Returns the monomial with the power of factor number `lowered` less by one; with -1, as
        // it is.
        const auto product = [&](Index lowered) {
            Vector<T> result(term.numbers[j]);
            for (Index k = 0; k < factors[0]; ++k) {
                const Index axis = factors[1 + 2 * k], power = factors[2 + 2 * k];
                for (Index left = k == lowered ? power - 1 : power; left > 0; --left)
                    result *= p.from(term.centre, axis);
            }
            return result;
        };
        for (Index k = 0; k < factors[0]; ++k)
            p.add_slope(factors[1 + 2 * k], T(factors[2 + 2 * k]) * product(k));
        if (p.value) add_to(p.value, product(-1));
    }
}

// `shares` is scratch, with a vector for each component. The largest exponent is subtracted from
// all, so that none overflows.
template <class T>
void add_mixture(const Term<T>& term, Index dim, Points<T> p, Vector<T>* shares) {
    Vector<T> top(-std::numeric_limits<T>::max()), total = zero<T>();
    for (Index j = 0; j < term.count; ++j) {
        const T* component = term.numbers + j * (dim + 2);
        top = max(top, shares[j] = component[0] -
                                   component[1] / 2 * p.squared_distance(component + 2, dim));
    }
    for (Index j = 0; j < term.count; ++j) total += shares[j] = exp_minus(top - shares[j]);
    const Vector<T> inverse = T(1) / total;
    for (Index j = 0; j < term.count; ++j) {
        const T* component = term.numbers + j * (dim + 2);
        for (Index axis = 0; axis < dim; ++axis)
            p.add_slope(axis, component[1] * shares[j] * inverse * p.from(component + 2, axis));
    }
    if (p.value) add_to(p.value, -top - log(total));
}

template <class T, class Profile>
RHOFLOW_INLINE void add_radial(const Term<T>& term, Index dim, Both<Points<T>> p,
                               const Profile& profile) {
    constexpr bool gaussian = std::is_same_v<Profile, Radial<T>>;
    Both<Vector<T>> z;
    RHOFLOW_UNROLL
    for (int i = 0; i < halves; ++i) {
        const Vector<T> square = p[i].squared_distance(term.centre, dim);
        z[i] = gaussian ? term.activation.precision / 2 * square : sqrt(square);
    }
    const Both<Jet<T>> jets = jets_of(profile, z);
    RHOFLOW_UNROLL
    for (int i = 0; i < halves; ++i) {
        const Vector<T> slope_over_distance =
            gaussian ? -term.gain[0] * term.activation.precision * jets[i].value
                     : select(z[i] == zero<T>(), zero<T>(), term.gain[0] * jets[i].slope / z[i]);
        for (Index axis = 0; axis < dim; ++axis)
            p[i].add_slope(axis, slope_over_distance * p[i].from(term.centre, axis));
        if (p[i].value) add_to(p[i].value, term.gain[0] * jets[i].value);
    }
}

// Calls the user's functions on one point at a time. `point` is scratch for 2 dim + 1 numbers.
template <class T>
void add_compiled(const Term<T>& term, const Terms<T>& all, Points<T> p, double* point) {
    constexpr Index B = block_size<T>;
    const Index dim = all.dim;
    const Compiled& own = term.compiled;
    const int size = int(own.timed ? dim + 1 : dim);
    const bool has_value = own.value || own.value_of_number;
    double* vector = point + dim + 1;
    const auto value = [&] {
        return own.value ? own.value(size, point, own.value_data) : own.value_of_number(*point);
    };
    for (Index lane = 0; lane < lanes<T>; ++lane) {
        for (Index axis = 0; axis < dim; ++axis)
            point[axis] = p.x[axis * B + lane], vector[axis] = 0;
        point[dim] = all.time;
        if (p.value && has_value) p.value[lane] += T(value());
        if (own.vector) {
            own.vector(size, point, vector, own.vector_data);
        } else {
            // Central differences. Far from 0 the spacing grows, so that rounding cannot swallow
            // it.
            constexpr double least_relative_spacing = 1e-12;
            for (Index axis = 0; axis < dim; ++axis) {
                const double at = point[axis],
                             h = term.gain[axis] + least_relative_spacing * __builtin_fabs(at);
                const double high = at + h, low = at - h;
                point[axis] = high;
                const double above = value();
                point[axis] = low;
                vector[axis] = (above - value()) / (high - low);
                point[axis] = at;
            }
        }
        for (Index axis = 0; axis < dim; ++axis)
            p.gradient[axis * B + lane] += T(has_value ? vector[axis] : -vector[axis]);
    }
}

template <class T>
void add_terms(const Terms<T>& all, const T* x, Index blocks, T* gradients, T* values, T* scratch) {
    constexpr Index B = block_size<T>;
    const Index dim = all.dim;
    const auto each_block = [=](auto body) RHOFLOW_INLINE_LAMBDA {
        for (Index b = 0; b < blocks; ++b) {
            const Points<T> lower{x + b * dim * B, gradients + b * dim * B,
                                  values ? values + b * B : values};
            body(Both<Points<T>>{lower, lower.upper()});
        }
    };
    const auto each = [&](auto body) RHOFLOW_INLINE_LAMBDA {
        each_block([&](Both<Points<T>> p) RHOFLOW_INLINE_LAMBDA { body(p[0]), body(p[1]); });
    };
    for (Index number = 0; number < all.count; ++number) {
        const Term<T> term = all.terms[number];
        const auto radial = [&](const auto profile) {
            each_block([&](auto p) RHOFLOW_INLINE_LAMBDA { add_radial(term, dim, p, profile); });
        };
        switch (term.form) {
        case Form::separable:
            each_block([&](auto p) RHOFLOW_INLINE_LAMBDA { add_separable(term, dim, p); });
            break;
        case Form::cosine: each([&](auto p) { add_cosine(term, dim, p); }); break;
        case Form::monomials: each([&](auto p) { add_monomials(term, dim, p); }); break;
        case Form::mixture:
            each([&](auto p) { add_mixture(term, dim, p, reinterpret_cast<Vector<T>*>(scratch)); });
            break;
        case Form::compiled:
            each([&](auto p) { add_compiled(term, all, p, reinterpret_cast<double*>(scratch)); });
            break;
        case Form::radial:
            if (term.activation.function == Function::radial) {
                radial(Radial<T>{});
            } else if (term.activation.function == Function::piecewise) {
                radial(Piecewise<T>(term.activation.pieces));
            } else {
                unsupported_case();
            }
            break;
        }
    }
}

} // namespace rhoflow::RHOFLOW_ISA
