"""Plans the Hermite series and the quadrature for an activation that has no closed-form kernel.

The core sums the series, and redoes by quadrature each pair that its tail could matter to. So the
degree decides the cost alone, and never the accuracy.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.arrays import thinned
from .._base.checks import Floats
from ..models.activations import Activation, Polynomial
from ..objectives.gaussian import hermite
from ..objectives.gaussian.units import NoExactRoute, dots

_REACHES = (9.0, 13.0, 20.0, 36.0)  # in standard deviations
_DEGREES = np.array([16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048])
_SAMPLED = 96
_PAIR_BY_QUADRATURE = 4e5  # in the time of one step of Hermite's recurrence at one node


class Budget(NamedTuple):
    memory: float  # bytes, for the coefficients
    uses: int  # passes over the pairs


def quadrature_for(
    sigma: Activation, X: Floats, Z: Floats, w_std: float, b_std: float, budget: Budget
) -> _core.Quadrature:
    longest = max(float(dots(rows, rows).max()) for rows in (X, Z))
    spread = math.hypot(w_std * math.sqrt(longest), b_std, 0.1)
    if not spread < 1e100:
        raise ValueError("the inputs are too large for this activation's kernel; scale them")
    spread = 2 ** (math.ceil(4 * math.log2(spread)) / 4)  # few values, so that plans can be kept
    reach, knots, enough = _plan(sigma, spread)

    rows = len(X) + len(Z) * (Z is not X)
    degrees = np.minimum(_DEGREES[16 * rows * _DEGREES <= max(budget.memory, 256 * rows)], enough)
    aligned = _correlations(X, Z, w_std, b_std)
    # A small sample misses the most aligned pairs, hence the margin.
    redone = len(aligned) - np.searchsorted(aligned, 1e-14 ** (1 / np.maximum(degrees, 1)))
    share = redone / max(len(aligned), 1) * (degrees < enough)
    costs = rows * (300 + 20 * np.sqrt(degrees)) * degrees
    costs += budget.uses * len(X) * len(Z) * share * _PAIR_BY_QUADRATURE
    degree = int(degrees[costs.argmin()])
    return sigma.with_native(
        X.dtype, lambda native: _core.Quadrature(native, _rule(), knots, reach, degree)
    )


@lru_cache
def _rule() -> Floats:
    nodes, weights = np.polynomial.legendre.leggauss(16)
    return np.array([(1 + nodes) / 2, weights / 2])


@lru_cache(maxsize=64)
def _plan(sigma: Activation, spread: float) -> tuple[float, Floats, int]:
    """The reach, the knots above their scales, and a degree past which the series has no tail."""
    for reach in _REACHES:
        g = np.linspace(-reach, reach, 257)
        sizes = np.abs(sigma(spread * g)) * np.exp(-g * g / 4)
        if max(sizes[0], sizes[-1]) <= 1e-7 * sizes.max() < math.inf:
            break
    else:
        raise ValueError(f"{sigma!r} grows too fast for a kernel at inputs of spread {spread:.3g}")

    knots = sigma.quadrature_knots(1.5 * reach * spread)
    gaps = np.diff(np.r_[-np.inf, knots, np.inf])
    scales = np.minimum(gaps[1:], gaps[:-1])
    for order in range(3):
        left, right = (sigma(knots + side * (1 + np.abs(knots)), order) for side in (-1e-9, 1e-9))
        size = np.maximum(np.abs(left), np.abs(right)).max(initial=0)
        scales[np.abs(right - left) > 1e-6 * size] = 0
    return reach, np.array([knots, scales]), _enough(sigma, spread)


def _enough(sigma: Activation, spread: float) -> int:
    if isinstance(sigma, Polynomial):
        return len(sigma.coefficients) - 1
    try:
        degree = (
            512 if sigma.kinked else hermite.degree_of(sigma, np.zeros(1), np.array([spread]), 1.0)
        )
    except NoExactRoute:
        degree = 512
    # The slope's series is the longer.
    return 2 * degree + 16 if degree < 512 else 2 * _DEGREES[-1]


def _correlations(X: Floats, Z: Floats, w_std: float, b_std: float) -> Floats:
    """Their sizes among a sample of the pairs, in order."""

    def directions(rows: Floats) -> Floats:
        some = thinned(rows, _SAMPLED)
        lifted = np.column_stack([w_std * some, np.full(len(some), b_std)])
        return np.asarray(lifted / (np.sqrt(dots(lifted, lifted)) + 1e-300))

    rho = np.abs(_core.product(directions(X), directions(Z).T))
    return np.sort(rho[rho < 1 - 1e-12])  # parallel pairs are cheap either way
