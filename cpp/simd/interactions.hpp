// Interactions between Langevin particles: pair by pair, or through a few sums over all of them.
#pragma once

#include "simd/terms.hpp"

namespace rhoflow::RHOFLOW_ISA {

// The interaction W is evaluated as a potential, at the differences x - source. On a periodic axis
// the nearest image counts. A particle exerts no force on itself, even where W is singular.
template <class T>
void add_pairs(const Terms<T>& all, const Sources<T>& sources, const T* x, T* gradient, T* value,
               T* scratch) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>, L = lanes<T>;
    const Index dim = all.dim, size = dim * B;
    T *differences = scratch, *pair_gradients = differences + sources_at_once * size,
      *pair_values = pair_gradients + sources_at_once * size;
    for (Index first = 0; first < sources.count; first += sources_at_once) {
        Index used = 0;
        for (Index j = first; j < min_index(first + sources_at_once, sources.count); ++j) {
            if (sources.alive[j] == 0) continue;
            const T* source = sources.x + std::size_t(j) / B * size + std::size_t(j) % B;
            for (Index axis = 0, at = used * size; axis < dim; ++axis)
                for (Index lane = 0; lane < B; lane += L, at += L) {
                    V difference = load(x + axis * B + lane) - source[axis * B];
                    if (const T period = sources.periods[axis])
                        difference =
                            fnma(nearbyint(difference * (1 / period)), V(period), difference);
                    store(differences + at, difference), store(pair_gradients + at, zero<T>());
                }
            ++used;
        }
        if (value)
            for (Index at = 0; at < used * B; at += L) store(pair_values + at, zero<T>());
        add_terms(all, differences, used, pair_gradients, value ? pair_values : nullptr,
                  pair_values + sources_at_once * B);

        // Adds `share` times these sources' part of the mean, from vectors that lie `step` apart.
        const auto add_mean = [&](T* to, const T* rows, Index step, T share) RHOFLOW_INLINE_LAMBDA {
            V sum = zero<T>();
            for (Index j = 0; j < used; ++j) sum += load(rows + j * step);
            if (__builtin_expect(any(!isfinite(sum)), 0)) {
                // Sum again, without the terms that are not finite and come from a difference of 0.
                sum = zero<T>();
                for (Index j = 0; j < used; ++j) {
                    auto itself = !isfinite(load(rows + j * step));
                    for (Index at = (rows - scratch) % B; at < size; at += B)
                        itself = itself & (load(differences + j * size + at) == zero<T>());
                    sum += select(itself, zero<T>(), load(rows + j * step));
                }
            }
            add_to(to, sum * (share / T(sources.count)));
        };
        for (Index at = 0; at < size; at += L)
            add_mean(gradient + at, pair_gradients + at, size, 1);
        if (value)
            for (Index at = 0; at < B; at += L) add_mean(value + at, pair_values + at, B, T(0.5));
    }
}

template <class T>
void add_moments(const Term<T>& term, Index dim, const T* x, const T* alive, Index blocks,
                 double* sums) {
    constexpr Index B = block_size<T>;
    if (term.form != Form::cosine && term.form != Form::separable) unsupported_case();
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
