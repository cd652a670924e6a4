"""The formula for any pair of ridge units, by a Hermite series.

Mehler's formula is E[σ(z) σ′(z′)] = Σₖ hₖ h′ₖ ρᵏ. Here hₖ and h′ₖ are the two units' Hermite
coefficients, and ρ = e·e′ is the correlation of their pre-activations z and z′.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.arrays import bands
from ..._base.checks import Floats
from ...models.activations import Polynomial
from . import hermite
from .interface import PairForce, PairFormula
from .units import Units, dots

_CACHED_ENTRIES = 2**15  # of the pair matrix, which are summed together while in the cache
_NEGLIGIBLE_POWER = 1e-13  # a pair's series ends once |ρ|ᵏ is below this
_SHARED_DEGREE = 31  # all pairs of a matrix take the terms up to this degree
# The share of E σ² that a series may leave out. Only aligned pairs feel that tail, and they are a
# small share of the pairs in a wide network, which therefore gets the loose bound.
_STRICT_TAIL, _LOOSE_TAIL, _WIDE_NETWORK = 2e-5, 1e-3, 100


class Polar(NamedTuple):
    """Units' pre-activations in the form z = m + s (e·x), for x ~ N(0, I).

    Attributes:
        m: The mean of z, which is the bias, (N,).
        s: Its spread, (N,). This is ‖w‖, raised to `hermite.least_spread` where that is tiny.
        e: The directions w/s, (N, d).
        lengths: The true ‖w‖, (N,).
    """

    m: Floats
    s: Floats
    e: Floats
    lengths: Floats

    @classmethod
    def of(cls, units: Units) -> "Polar":
        w = units.w.astype(float)
        lengths = np.sqrt(dots(w, w))
        # A unit at w = 0 exactly is not blurred, and keeps the slope on the left of its kink.
        least, blurred = (hermite.least_spread(units.ridge_sigma, blur) for blur in (0, units.blur))
        s = np.maximum(lengths, np.where(lengths > 0, blurred, least))
        return cls(units.b.astype(float), s[:, 0], w / s, lengths[:, 0])


def force_from_moments(
    targets: Units, degree: int, moments: Callable[[Floats, Floats, int], tuple[Floats, Floats]]
) -> PairForce:
    """The pair force from a function g for which E[φ g] = Σₖ hₖ Mₖ(e).

    The moment Mₖ(e) is a homogeneous polynomial of degree k in the target's direction. The
    gradients in the mean m and the spread s follow from Stein's lemma: s ∂hₖ/∂m = √(k+1) hₖ₊₁, and
    s ∂hₖ/∂s = k hₖ + √((k+1)(k+2)) hₖ₊₂.

    Args:
        targets: Ridge units on x ~ N(0, I).
        degree: The last k of the sum.
        moments: Takes the targets' directions e, their coefficients h and the number of an output
            of g. It returns the Mₖ, (N, degree + 1), and Σₖ hₖ∇Mₖ, (N, d).
    """
    m, s, e, lengths = Polar.of(targets)
    h = hermite.corrected_coefficients(targets.ridge_sigma, m, s, lengths, degree + 2)
    k = np.arange(1, degree + 2)
    value, along_w, along_b = np.empty(targets.weights.shape), np.zeros_like(e), np.zeros_like(m)
    for output, a in enumerate(targets.weights.T):
        M, along_e = moments(e, h[:, :-2], output)
        value[:, output] = dots(h[:, :-2], M)[:, 0]
        radial = np.einsum("ik,ik,k->i", h[:, 2:], M, np.sqrt(k * (k + 1)))
        along_w += (a / s)[:, None] * (along_e + radial[:, None] * e)
        along_b += a / s * np.einsum("ik,ik,k->i", h[:, 1:-1], M, np.sqrt(k))
    return PairForce(value, along_w, along_b)


class SeriesPair(PairFormula):
    """Mehler's formula, summed to the degree that the sharper of the two kinds of unit needs."""

    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        tail = _STRICT_TAIL if len(sources.w) < _WIDE_NETWORK else _LOOSE_TAIL
        degree = _degree(targets, sources, tail)
        # If the sources are the targets themselves, their coefficients need not be found twice.
        is_own_source = (
            not targets.blur
            and np.array_equal(targets.w, sources.w)
            and np.array_equal(targets.b, sources.b)
            and targets.sigma is sources.sigma
        )
        expanded = None if is_own_source else _expand(sources, degree)

        def moments(e: Floats, h: Floats, output: int) -> tuple[Floats, Floats]:
            (other_e, other_h), weights = expanded or (e, h), sources.weights[:, output]
            along_e, M = _core.series_sums(e, h, other_e, other_h, weights, _NEGLIGIBLE_POWER)
            M[:, 0] = (weights * other_h[:, 0]).sum()
            return M, along_e

        return force_from_moments(targets, degree, moments)

    def pair_matrix(self, left: Units, right: Units) -> Floats:
        degree = _degree(left, right, _STRICT_TAIL)
        (e, h), (other_e, other_h) = _expand(left, degree), _expand(right, degree)
        rho = np.clip(e @ other_e.T, -1, 1)
        # All pairs take the first terms, by Horner's rule.
        first = min(degree, _SHARED_DEGREE) + 1
        total, h, other_h = np.zeros_like(rho), h.T.copy(), other_h.T.copy()
        for rows in bands(len(e), max(_CACHED_ENTRIES // len(other_e), 1)):
            for k in reversed(range(first)):
                total[rows] *= rho[rows]
                total[rows] += h[k, rows, None] * other_h[k]
        # Each doubling of the degree is taken only by the pairs that are aligned enough to feel it.
        while first <= degree:
            i, j = np.nonzero(np.abs(rho) > _NEGLIGIBLE_POWER ** (1 / first))
            last, terms, aligned = min(2 * first, degree + 1), np.zeros(len(i)), rho[i, j]
            for k in range(last - 1, first - 1, -1):
                terms *= aligned
                terms += h[k].take(i) * other_h[k].take(j)
            total[i, j] += terms * aligned**first
            first = last
        return total


def _degree(left: Units, right: Units, allowed_tail: float) -> int:
    """The degree at which to end the series. If either unit is a polynomial, it ends exactly."""
    ends = [len(u.sigma.coefficients) - 1 for u in (left, right) if isinstance(u.sigma, Polynomial)]
    if ends:
        return min(ends)
    allowed_tail = 0.0 if left.needs_exact_series else allowed_tail
    return max(
        hermite.degree_of(u.ridge_sigma, *Polar.of(u)[:2], allowed_tail) for u in (left, right)
    )


def _expand(units: Units, degree: int) -> tuple[Floats, Floats]:
    """The units' directions e, (N, d), and Hermite coefficients, (N, degree + 1)."""
    m, s, e, lengths = Polar.of(units)
    return e, hermite.corrected_coefficients(units.ridge_sigma, m, s, lengths, degree)
