// The built-in potentials and their gradients, and pair forces from any of them.
#pragma once

#include "simd/langevin_kernels.hpp"
#include "simd/select_activation.hpp"

namespace rhoflow::RHOFLOW_ISA {

template <class T> RHOFLOW_INLINE void add_to(T* at, Vector<T> more) { store(at, load(at) + more); }

// One vector of points, whose axes lie a block apart.
template <class T> struct Points {
    const T* x;
    T *gradient, *value;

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
    RHOFLOW_INLINE Points upper() const {
        return {x + lanes<T>, gradient + lanes<T>, value ? value + lanes<T> : value};
    }
};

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
        // The monomial, with the power of factor `lowered` less by one.
        const auto product = [&](Index lowered) {
            Vector<T> result(term.numbers[j]);
            for (Index k = 0; k < factors[0]; ++k)
                for (Index power = factors[2 + 2 * k] - (k == lowered); power > 0; --power)
                    result *= p.from(term.centre, factors[1 + 2 * k]);
            return result;
        };
        for (Index k = 0; k < factors[0]; ++k)
            p.add_slope(factors[1 + 2 * k], T(factors[2 + 2 * k]) * product(k));
        if (p.value) add_to(p.value, product(-1));
    }
}

// Scratch: a vector for each part.
template <class T>
void add_mixture(const Term<T>& term, Index dim, Points<T> p, Vector<T>* shares) {
    Vector<T> top(-std::numeric_limits<T>::max()), total = zero<T>();
    for (Index j = 0; j < term.count; ++j) {
        const T* part = term.numbers + j * (dim + 2);
        top = max(top, shares[j] = part[0] - part[1] / 2 * p.squared_distance(part + 2, dim));
    }
    for (Index j = 0; j < term.count; ++j) total += shares[j] = decay(top - shares[j]);
    const Vector<T> inverse = T(1) / total;
    for (Index j = 0; j < term.count; ++j) {
        const T* part = term.numbers + j * (dim + 2);
        for (Index axis = 0; axis < dim; ++axis)
            p.add_slope(axis, part[1] * shares[j] * inverse * p.from(part + 2, axis));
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
        const Vector<T> pull =
            gaussian ? -term.gain[0] * term.activation.precision * jets[i].value
                     : select(z[i] == zero<T>(), zero<T>(), term.gain[0] * jets[i].slope / z[i]);
        for (Index axis = 0; axis < dim; ++axis)
            p[i].add_slope(axis, pull * p[i].from(term.centre, axis));
        if (p[i].value) add_to(p[i].value, term.gain[0] * jets[i].value);
    }
}

template <class T>
void add_compiled(const Term<T>& term, const Terms<T>& all, Points<T> p, double* point) {
    constexpr Index B = block_size<T>;
    const Index dim = all.dim;
    const Compiled& own = term.compiled;
    const int size = int(dim) + own.timed;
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
        if (own.vector) own.vector(size, point, vector, own.vector_data);
        for (Index axis = 0; !own.vector && axis < dim; ++axis) {
            const double at = point[axis], h = term.gain[axis] + 1e-12 * __builtin_fabs(at);
            const double high = point[axis] = at + h, above = value(), low = point[axis] = at - h;
            vector[axis] = (above - value()) / (high - low), point[axis] = at;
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
            if (term.activation.function == Function::radial)
                radial(Radial<T>{});
            else
                radial(Piecewise<T>(term.activation.pieces));
        }
    }
}

// For one block: the mean over the sources of grad W(x - source), and of half of W. On a periodic
// axis the nearest image counts. A particle exerts no force on itself, even where W is singular.
template <class T>
void add_pairs(const Terms<T>& all, const Sources<T>& sources, const T* x, T* gradient, T* value,
               T* scratch) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index dim = all.dim, size = dim * B;
    T *gaps = scratch, *slopes = gaps + sources_at_once * size,
      *heights = slopes + sources_at_once * size;
    for (Index first = 0; first < sources.count; first += sources_at_once) {
        Index used = 0;
        for (Index j = first; j < lesser(first + sources_at_once, sources.count); ++j) {
            if (sources.alive[j] == 0) continue;
            const T* source = sources.x + std::size_t(j) / B * size + std::size_t(j) % B;
            for (Index axis = 0, at = used * size; axis < dim; ++axis)
                for (Index lane = 0; lane < B; lane += L, at += L) {
                    V gap = load(x + axis * B + lane) - source[axis * B];
                    if (const T period = sources.periods[axis])
                        gap = fnma(nearbyint(gap * (1 / period)), V(period), gap);
                    store(gaps + at, gap), store(slopes + at, zero<T>());
                }
            ++used;
        }
        for (Index at = 0; value && at < used * B; at += L) store(heights + at, zero<T>());
        add_terms(all, gaps, used, slopes, value ? heights : value, heights + sources_at_once * B);

        const auto add_mean = [&](T* to, const T* rows, Index step, T share) RHOFLOW_INLINE_LAMBDA {
            V sum = zero<T>();
            for (Index j = 0; j < used; ++j) sum += load(rows + j * step);
            if (__builtin_expect(any(!isfinite(sum)), 0)) {
                sum = zero<T>();
                for (Index j = 0; j < used; ++j) {
                    auto itself = !isfinite(load(rows + j * step));
                    for (Index at = (rows - scratch) % B; at < size; at += B)
                        itself = itself & (load(gaps + j * size + at) == zero<T>());
                    sum += select(itself, zero<T>(), load(rows + j * step));
                }
            }
            add_to(to, sum * (share / T(sources.count)));
        };
        for (Index at = 0; at < size; at += L) add_mean(gradient + at, slopes + at, size, 1);
        for (Index at = 0; value && at < B; at += L) add_mean(value + at, heights + at, B, T(0.5));
    }
}

// To sums[axis][2], over the living: x and 1, or for a cosine the sine and the cosine.
template <class T>
void add_moments(const Term<T>& term, Index dim, const T* x, const T* alive, Index blocks,
                 double* sums) {
    constexpr Index B = block_size<T>;
    for (Index axis = 0; axis < dim; ++axis) {
        Vector<T> first = zero<T>(), second = zero<T>();
        for (Index b = 0; b < blocks; ++b)
            for (Index lane = 0; lane < B; lane += lanes<T>) {
                const Vector<T> at = load(x + (b * dim + axis) * B + lane),
                                weight = load(alive + b * B + lane);
                if (term.form == Form::cosine) {
                    const auto [sine, cosine] = sincos(term.numbers[0] * at);
                    first = fma(weight, sine, first), second = fma(weight, cosine, second);
                } else {
                    first = fma(weight, at, first), second += weight;
                }
            }
        sums[2 * axis] += reduce_add(first), sums[2 * axis + 1] += reduce_add(second);
    }
}

} // namespace rhoflow::RHOFLOW_ISA
