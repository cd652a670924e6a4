"""Hermite coefficients hₖ = E[σ(m + sG) Heₖ(G)]/√k! of an activation, for G ~ N(0, 1).

The mean m and the spread s of the pre-activation are arrays, with an entry for each unit. Piecewise
linear activations have a closed form, and the others use the trapezoidal rule.
"""

import math
from functools import lru_cache

import numpy as np

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ...models.activations import Activation, ActivationLike, activation, ridge_activation
from ...models.activations.named import NAMED
from .units import NoExactRoute, as_sources, tile_sums

_REACH = 12.5  # of the quadrature in g; Hermite functions fall at least as exp(−g²/4)
_EXACT = 1e-12  # a tail this small, relative to E σ², counts as none
_DEGREES = (512, 2048, 8192)  # the lengths of series that are tried in turn
# The quadrature resolves frequencies up to the first number. An activation is refused if its
# spectrum beyond that is more than the second, as a share of its peak.
_WIDEST_BANDWIDTH, _UNRESOLVED_SHARE = 2000, 1e-5
_CENTRAL_MEAN = 1.3  # a tail is measured against E σ² at means no larger than this
# No longer series is tried if the tail is this many times the allowed one, or, where none is
# allowed, above the second number.
_HOPELESS_FACTOR, _HOPELESS_TAIL = 2000, 1e-3


def hermite_coefficients(function: ActivationLike, degree: int, *, scale: float = 1.0) -> Floats:
    """The coefficients h₀ … h_degree in the expansion σ(scale·g) = Σ hₖ Heₖ(g)/√k!.

    Heₖ are the probabilists' Hermite polynomials. With this normalisation the full series has Σ hₖ²
    = E σ(scale·G)², for G ~ N(0, 1).

    Args:
        function: σ, as an activation, its name, or any function of one variable.
        degree: The last degree, which is at most 8192.
        scale: The standard deviation of σ's input.

    Returns:
        An array of shape (degree + 1,).
    """
    sigma, degree = activation(function), check.integer("degree", degree, 0, _DEGREES[-1])
    if not sigma.ridge:
        raise TypeError(f"function must be a function of one variable, not {sigma!r}")
    s, m = np.array([check.positive("scale", scale)]), np.zeros(1)
    if callable(function) and not isinstance(function, Activation):
        # The function's input may have any scale, but the quadrature expects a spread near 1.
        sigma, s = ridge_activation(activation(lambda g: function(scale * g))), np.ones(1)
    return np.array(coefficients(sigma, m, s, degree)[0])


def least_spread(sigma: Activation, blur: float = 0.0) -> float:
    """The least spread s at which to expand a unit. Smaller ones are raised to it.

    Derivatives are found as hₖ/s, and this bound keeps their rounding error under 1e-10.
    `corrected_coefficients` takes out the effect of raising s. The closed form for a piecewise
    linear σ needs no such bound, and its spread is raised only to `blur`.
    """
    return max(blur, 1e-100) if sigma.hinges() else 1e-5


def coefficients(sigma: Activation, m: Floats, s: Floats, degree: int) -> Floats:
    """h₀ … h_degree for each mean in m and spread in s, (N, degree + 1)."""
    return _coefficients(sigma, m, s, degree, _bandwidth(sigma, *_bounds(m, s)))


def corrected_coefficients(
    sigma: Activation, m: Floats, s: Floats, lengths: Floats, degree: int
) -> Floats:
    """The coefficients to use for units whose spread has been raised from `lengths` to s.

    Raising it adds noise of variance v = s² − length² to the unit's input, and so vσ″/2 to σ. At a
    small start that can be more than the unit's whole value, so it is taken out again. What is left
    is of the order v². A kink's spread is raised on purpose, or by next to nothing.
    """
    if sigma.hinges() or not (s > lengths).any():
        return coefficients(sigma, m, s, degree)
    h, k = coefficients(sigma, m, s, degree + 2), np.arange(1, degree + 2)
    share = 1 - np.square(lengths / s)
    return np.asarray(h[:, :-2] - share[:, None] / 2 * np.sqrt(k * (k + 1)) * h[:, 2:])


def _coefficients(sigma: Activation, m: Floats, s: Floats, degree: int, bandwidth: float) -> Floats:
    hinges = sigma.hinges()
    if hinges is None:
        sources, count = _quadrature(degree, _spacing(degree, bandwidth))
        p, unused = np.column_stack([s, m]).astype(float), np.zeros((len(m), degree + 1))
        sums = sigma.with_native(
            p.dtype, lambda f: tile_sums(f, p, unused, sources, count, inner=False)
        )
        return sums[:, : degree + 1]

    # At t = (knot − m)/s, relu(sG − st) has h₀ = s(φ(t) − tΦ(−t)), h₁ = sΦ(−t) and hₖ =
    # sφ(t)Heₖ₋₂(t)/√k!. Here φ and Φ are the normal density and distribution function.
    offset, slope, knots, bends = hinges
    h = np.zeros((len(m), max(degree, 2) + 1))
    h[:, 0], h[:, 1] = offset + slope * m, slope * s
    for knot, bend in zip(knots, bends, strict=True):
        t = (knot - m + 1e-80) / s  # a unit with s = 0 on a kink takes the slope on the left
        functions = _core.hermite_functions(t, h.shape[1] - 3)
        functions *= (bend * s)[:, None]
        above = (1 - NAMED["erf"](t)) / 2
        h[:, 0] += functions[:, 0] + bend * (m - knot) * above
        h[:, 1] += bend * s * above
        h[:, 2:] += functions
    k = np.arange(2, h.shape[1])
    h[:, 2:] /= np.sqrt(k * (k - 1))
    return h[:, : degree + 1]


def degree_of(sigma: Activation, m: Floats, s: Floats, allowed_tail: float) -> int:
    """The degree at which to end the series of units with these means and spreads.

    It is the least degree that leaves no tail, if there is one. Otherwise it is 512, or as much
    more as brings the tail below `allowed_tail`, which is a share of E σ².

    Raises:
        NoExactRoute: σ is too sharp for any series that can be afforded.
    """
    return _degree(sigma, *_bounds(m, s), allowed_tail)


def _bounds(m: Floats, s: Floats) -> tuple[float, float]:
    """Upper bounds on |m| and s. They are rounded up to few values, to serve as keys of caches."""
    mean, spread = float(np.abs(m).max()), max(float(s.max()), 0.125)
    mean_bound = 2.0 ** math.ceil(math.log2(max(mean, 1))) if mean > 0 else 0.0
    return mean_bound, 2 ** (math.ceil(3 * math.log2(spread)) / 3)


def _test_units(mean: float, spread: float) -> tuple[Floats, Floats]:
    """The means and spreads of a few units that stand for all those within these bounds."""
    m = np.unique(
        np.r_[np.linspace(-1, 1, 5) * mean, np.linspace(-1, 1, 5) * min(mean, _CENTRAL_MEAN)]
    )
    return m, np.full(len(m), spread)


@lru_cache(maxsize=256)
def _bandwidth(sigma: Activation, mean: float, spread: float) -> float:
    """The highest frequency in g that σ(m + sg) has, for m and s within these bounds."""
    if sigma.hinges():
        return 0.0
    m = _test_units(mean, spread)[0]
    g, spacing = np.linspace(-16, 16, 2**15, retstep=True)
    spectrum = np.abs(np.fft.rfft(sigma(m[:, None] + spread * g) * np.exp(-g * g / 4))).max(axis=0)
    frequencies = 2 * math.pi * np.fft.rfftfreq(len(g), float(spacing))
    if not spectrum[frequencies > _WIDEST_BANDWIDTH].max() <= _UNRESOLVED_SHARE * spectrum.max():
        raise NoExactRoute(
            f"{sigma!r} is too sharp for quadrature on inputs of spread up to {spread:.3g}"
        )
    if not spectrum.any():
        return 0.0
    return float(min(frequencies[spectrum >= _EXACT * spectrum.max()].max(), _WIDEST_BANDWIDTH))


@lru_cache(maxsize=256)
def _degree(sigma: Activation, mean: float, spread: float, allowed_tail: float) -> int:
    """`degree_of`, for units within these bounds."""
    (m, s), bandwidth = _test_units(mean, spread), _bandwidth(sigma, mean, spread)
    g, spacing = np.linspace(-_REACH, _REACH, 2**17 + 1, retstep=True)
    mean_square = (np.square(sigma(m[:, None] + spread * g)) * np.exp(-g * g / 2)).sum(axis=1)
    mean_square *= spacing / math.sqrt(2 * math.pi)
    for degree in _DEGREES:
        if degree * bandwidth > 2 * _WIDEST_BANDWIDTH**2:  # the table would be huge
            break
        kept = np.square(_coefficients(sigma, m, s, degree, bandwidth)).cumsum(axis=1)
        tails = (mean_square[:, None] - kept).max(axis=0) / (
            mean_square[np.abs(m) <= _CENTRAL_MEAN].max() or 1
        )
        if tails[-1] <= _EXACT:
            return int(np.argmax(tails <= _EXACT))
        if tails[-1] <= allowed_tail:
            return max(_DEGREES[0], int(np.argmax(tails <= allowed_tail)))
        if tails[-1] > (
            _HOPELESS_FACTOR * allowed_tail or _HOPELESS_TAIL
        ):  # more terms would not be enough
            break
    raise NoExactRoute(
        f"{sigma!r} is too sharp for a Hermite series on inputs of spread up to {spread:.3g}"
    )


def _spacing(degree: int, bandwidth: float) -> float:
    """The spacing of the nodes. The trapezoidal rule is exact below the frequency 2π/spacing.

    The integrand's frequencies reach about √degree for the Hermite function, plus σ's bandwidth.
    The 7 is a margin for their Gaussian tail.
    """
    return 2 * math.pi / (math.sqrt(degree) + 7 + bandwidth)


@lru_cache(maxsize=4)
def _quadrature(degree: int, spacing: float) -> tuple[_core.Data, int]:
    """The trapezoidal rule as sources at (g, 1), with a weight for each degree; and their count."""
    half = math.ceil(_REACH / spacing)
    g = spacing * np.arange(-half, half + 1)
    weights = spacing * _core.hermite_functions(g, degree)
    return as_sources(np.column_stack([g, np.ones_like(g)]), weights), len(g)
