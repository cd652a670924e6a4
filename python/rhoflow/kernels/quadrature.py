"""Plans the Hermite series and the quadrature for an activation that has no closed-form kernel.

The core sums the series, and redoes by quadrature each pair that its tail could matter to. So the
degree decides the cost alone, and never the accuracy.
"""

import contextlib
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

_REACHES = (9.0, 13.0, 20.0, 36.0)  # where an integral may be cut off, in standard deviations
_DEGREES = np.array([16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048])
_SAMPLED = 96  # inputs from each side, whose pairs stand for all the pairs
_PAIR_BY_QUADRATURE = 4e5  # the cost of one pair, in steps of Hermite's recurrence at one node
_NEGLIGIBLE_TAIL = 1e-14  # the tail past degree k, for a correlation ρ, is of the order of |ρ|ᵏ
_LONG_SERIES = 512  # from this degree on, an activation's series is taken never to end


class Budget(NamedTuple):
    """What a plan may spend, and how much it will be used."""

    memory: float  # the bytes that the series' coefficients may take
    uses: int  # the number of passes that will be made over the pairs of inputs


def quadrature_for(
    sigma: Activation, X: Floats, Z: Floats, w_std: float, b_std: float, budget: Budget
) -> _core.Quadrature:
    """The core's rule for σ on the pairs of X and Z, with the degree that should cost the least.

    A higher degree costs more for each input, and leaves fewer pairs to be redone by quadrature.
    `w_std` and `b_std` are the standard deviations of w and b.
    """
    longest = max(float(dots(rows, rows).max()) for rows in (X, Z))
    # The spread bounds the standard deviation of w·x + b over all the inputs.
    spread = math.hypot(w_std * math.sqrt(longest), b_std, 0.1)
    if not spread < 1e100:
        raise ValueError("the inputs are too large for this activation's kernel; scale them")
    spread = 2 ** (math.ceil(4 * math.log2(spread)) / 4)  # few values, so that plans can be kept
    reach, knots, full_degree = _plan(sigma, spread)

    samples = len(X) if Z is X else len(X) + len(Z)
    affordable = 16 * samples * _DEGREES <= max(budget.memory, 256 * samples)
    degrees = np.minimum(_DEGREES[affordable], full_degree)
    correlations = _correlations(X, Z, w_std, b_std)
    # Pairs beyond this correlation are redone. A small sample misses the most aligned pairs, so the
    # bound on the tail has a margin.
    limits = _NEGLIGIBLE_TAIL ** (1 / np.maximum(degrees, 1))
    redone = len(correlations) - np.searchsorted(correlations, limits)
    share = redone / max(len(correlations), 1) * (degrees < full_degree)
    costs = samples * (300 + 20 * np.sqrt(degrees)) * degrees
    costs += budget.uses * len(X) * len(Z) * share * _PAIR_BY_QUADRATURE
    degree = int(degrees[costs.argmin()])
    return sigma.with_native(
        X.dtype, lambda native: _core.Quadrature(native, _legendre_rule(), knots, reach, degree)
    )


@lru_cache
def _legendre_rule() -> Floats:
    """The nodes and the weights of Gauss and Legendre's 16-point rule on [0, 1], as two rows."""
    nodes, weights = np.polynomial.legendre.leggauss(16)
    return np.array([(1 + nodes) / 2, weights / 2])


@lru_cache(maxsize=64)
def _plan(sigma: Activation, spread: float) -> tuple[float, Floats, int]:
    """Plan the integrals of σ over Gaussians whose standard deviation is at most `spread`.

    Returns:
        The reach, in standard deviations, beyond which the integrand is negligible. Then two rows,
        with the knots at which the integral is split and the distance over which σ is smooth around
        each, which is 0 at a kink. Last, a degree past which the series has no tail.
    """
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
    for order in range(3):  # a jump in σ, σ′ or σ″ marks a kink
        left, right = (sigma(knots + side * (1 + np.abs(knots)), order) for side in (-1e-9, 1e-9))
        size = np.maximum(np.abs(left), np.abs(right)).max(initial=0)
        scales[np.abs(right - left) > 1e-6 * size] = 0
    return reach, np.array([knots, scales]), _full_degree(sigma, spread)


def _full_degree(sigma: Activation, spread: float) -> int:
    """A degree that holds the whole series of σ and σ′, or else one beyond all of `_DEGREES`."""
    if isinstance(sigma, Polynomial):
        return len(sigma.coefficients) - 1
    degree = _LONG_SERIES
    if not sigma.kinked:
        with contextlib.suppress(NoExactRoute):
            degree = hermite.degree_of(sigma, np.zeros(1), np.array([spread]), 1.0)
    # The series of σ′ is longer than that of σ, hence the margin.
    return 2 * degree + 16 if degree < _LONG_SERIES else 2 * _DEGREES[-1]


def _correlations(X: Floats, Z: Floats, w_std: float, b_std: float) -> Floats:
    """The sorted sizes |ρ| of the correlation of w·x + b with w·z + b, for a sample of pairs."""

    def directions(rows: Floats) -> Floats:
        some = thinned(rows, _SAMPLED)
        lifted = np.column_stack([w_std * some, np.full(len(some), b_std)])
        return np.asarray(lifted / (np.sqrt(dots(lifted, lifted)) + 1e-300))

    rho = np.abs(_core.product(directions(X), directions(Z).T))
    return np.sort(rho[rho < 1 - 1e-12])  # parallel pairs are cheap either way
