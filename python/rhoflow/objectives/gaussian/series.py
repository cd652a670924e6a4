"""Any pair of ridge units, by Mehler's formula: E[σ(z)σ′(z′)] = Σ hₖ h′ₖ ρᵏ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.arrays import bands
from ..._base.checks import Floats
from ...models.activations import Polynomial
from . import hermite
from .units import Pull, Units, dots

_CACHED = 2**15  # entries
_NEGLIGIBLE = 1e-13  # a power of ρ
# The tail that is allowed. It is felt by aligned pairs alone, which are few in a wide network.
_STRICT, _LOOSE, _WIDE = 2e-5, 1e-3, 100


class Polar(NamedTuple):
    """z = m + s (e·x)"""

    m: Floats
    s: Floats
    e: Floats
    lengths: Floats  # of w; s is larger where that is tiny

    @classmethod
    def of(cls, units: Units) -> "Polar":
        w = units.w.astype(float)
        lengths = np.sqrt(dots(w, w))
        # A unit at w = 0 exactly is not blurred, and keeps the slope on the left of its kink.
        least, blurred = (hermite.least_spread(units.ridge_sigma, blur) for blur in (0, units.blur))
        s = np.maximum(lengths, np.where(lengths > 0, blurred, least))
        return cls(units.b.astype(float), s[:, 0], w / s, lengths[:, 0])


def pull_by_moments(
    targets: Units, degree: int, moments: Callable[[Floats, Floats, int], tuple[Floats, Floats]]
) -> Pull:
    """For E[φ g] = Σ hₖ Mₖ(e), where each Mₖ is homogeneous of degree k.

    `moments(e, h, output)` gives the Mₖ and Σ hₖ∇Mₖ. The rest is Stein's lemma:
    s ∂hₖ/∂m = √(k+1) hₖ₊₁, and s ∂hₖ/∂s = k hₖ + √((k+1)(k+2)) hₖ₊₂.
    """
    m, s, e, lengths = Polar.of(targets)
    h = hermite.widened(targets.ridge_sigma, m, s, lengths, degree + 2)
    k = np.arange(1, degree + 2)
    value, along_w, along_b = np.empty(targets.weights.shape), np.zeros_like(e), np.zeros_like(m)
    for output, a in enumerate(targets.weights.T):
        M, turning = moments(e, h[:, :-2], output)
        value[:, output] = dots(h[:, :-2], M)[:, 0]
        stretching = np.einsum("ik,ik,k->i", h[:, 2:], M, np.sqrt(k * (k + 1)))
        along_w += (a / s)[:, None] * (turning + stretching[:, None] * e)
        along_b += a / s * np.einsum("ik,ik,k->i", h[:, 1:-1], M, np.sqrt(k))
    return Pull(value, along_w, along_b)


def pull(targets: Units, sources: Units) -> Pull:
    degree = _degree(targets, sources, _STRICT if len(sources.w) < _WIDE else _LOOSE)
    # A network's pull on itself has the sources' coefficients among the targets'.
    itself = not targets.blur and all(map(np.array_equal, targets[1:3], sources[1:3]))
    expanded = None if itself and targets.sigma is sources.sigma else _expand(sources, degree)

    def moments(e: Floats, h: Floats, output: int) -> tuple[Floats, Floats]:
        (directions, theirs), weights = expanded or (e, h), sources.weights[:, output]
        turning, M = _core.series_sums(e, h, directions, theirs, weights, _NEGLIGIBLE)
        M[:, 0] = (weights * theirs[:, 0]).sum()
        return M, turning

    return pull_by_moments(targets, degree, moments)


def matrix(left: Units, right: Units) -> Floats:
    degree = _degree(left, right, _STRICT)
    (e, h), (other_e, other_h) = _expand(left, degree), _expand(right, degree)
    rho = np.clip(e @ other_e.T, -1, 1)
    # All pairs take the first terms; of each later run, only those aligned enough to feel it.
    first = min(degree, 31) + 1
    total, h, other_h = np.zeros_like(rho), h.T.copy(), other_h.T.copy()
    for rows in bands(len(e), max(_CACHED // len(other_e), 1)):
        for k in reversed(range(first)):
            total[rows] *= rho[rows]
            total[rows] += h[k, rows, None] * other_h[k]
    while first <= degree:
        i, j = np.nonzero(np.abs(rho) > _NEGLIGIBLE ** (1 / first))
        last, part, aligned = min(2 * first, degree + 1), np.zeros(len(i)), rho[i, j]
        for k in range(last - 1, first - 1, -1):
            part *= aligned
            part += h[k].take(i) * other_h[k].take(j)
        total[i, j] += part * aligned**first
        first = last
    return total


def _degree(left: Units, right: Units, worst: float) -> int:
    """A polynomial ends the series exactly."""
    ends = [len(u.sigma.coefficients) - 1 for u in (left, right) if isinstance(u.sigma, Polynomial)]
    if ends:
        return min(ends)
    worst = 0.0 if left.whole_series else worst
    return max(hermite.degree_of(u.ridge_sigma, *Polar.of(u)[:2], worst) for u in (left, right))


def _expand(units: Units, degree: int) -> tuple[Floats, Floats]:
    m, s, e, lengths = Polar.of(units)
    return e, hermite.widened(units.ridge_sigma, m, s, lengths, degree)
