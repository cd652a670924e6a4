"""Hermite coefficients hₖ = E[σ(m + sG) Heₖ(G)]/√k! of an activation, for many m and s at once."""

import math
from functools import lru_cache

import numpy as np

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ...models.activations import Activation, ActivationLike, activation, ridge_activation
from ...models.activations.named import NAMED
from .units import NoExactRoute, as_sources, tile_sums

_REACH = 12.5  # Hermite functions fall at least as exp(−g²/4)
_EXACT = 1e-12  # a tail this small, relative to E σ², counts as none
_WIDEST_BAND = 2000
_DEGREES = (512, 2048, 8192)


def hermite_coefficients(function: ActivationLike, degree: int, *, scale: float = 1.0) -> Floats:
    """h₀ … h_degree in σ(scale·g) = Σ hₖ Heₖ(g)/√k!, so that Σ hₖ² = E σ(scale·G)²."""
    sigma, degree = activation(function), check.integer("degree", degree, 0, _DEGREES[-1])
    if not sigma.ridge:
        raise TypeError(f"function must be a function of one variable, not {sigma!r}")
    s, m = np.array([check.positive("scale", scale)]), np.zeros(1)
    if callable(function) and not isinstance(function, Activation):
        # The function may be written in any unit, but the quadrature expects a spread near 1.
        sigma, s = ridge_activation(activation(lambda g: function(scale * g))), np.ones(1)
    return np.array(coefficients(sigma, m, s, degree)[0])


def least_spread(sigma: Activation, blur: float = 0.0) -> float:
    """Derivatives are hₖ/s. Raising s to this keeps their rounding under 1e-10; see `widened`."""
    return max(blur, 1e-100) if sigma.hinges() else 1e-5


def coefficients(sigma: Activation, m: Floats, s: Floats, degree: int) -> Floats:
    return _coefficients(sigma, m, s, degree, _band(sigma, *_bounds(m, s)))


def widened(sigma: Activation, m: Floats, s: Floats, lengths: Floats, degree: int) -> Floats:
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


def _coefficients(sigma: Activation, m: Floats, s: Floats, degree: int, band: float) -> Floats:
    hinges = sigma.hinges()
    if hinges is None:
        sources, count = _quadrature(degree, _spacing(degree, band))
        p, unused = np.column_stack([s, m]).astype(float), np.zeros((len(m), degree + 1))
        sums = sigma.with_native(
            p.dtype, lambda f: tile_sums(f, p, unused, sources, count, inner=False)
        )
        return sums[:, : degree + 1]

    # relu(sG − st) has h₀ = s(φ − tΦ(−t)), h₁ = sΦ(−t) and hₖ = sφHeₖ₋₂/√k!, all at t.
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


def degree_of(sigma: Activation, m: Floats, s: Floats, worst: float) -> int:
    """The least that leaves no tail; failing that 512, or more if the tail is over `worst`."""
    return _degree(sigma, *_bounds(m, s), worst)


def _bounds(m: Floats, s: Floats) -> tuple[float, float]:
    """Rounded up to few values, so that what is worked out for them can be kept."""
    mean, spread = float(np.abs(m).max()), max(float(s.max()), 0.125)
    octaves = math.ceil(math.log2(max(mean, 1))), math.ceil(3 * math.log2(spread)) / 3
    return 2.0 ** octaves[0] * (mean > 0), 2 ** octaves[1]


def _probes(mean: float, spread: float) -> tuple[Floats, Floats]:
    m = np.unique(np.r_[np.linspace(-1, 1, 5) * mean, np.linspace(-1, 1, 5) * min(mean, 1.3)])
    return m, np.full(len(m), spread)


@lru_cache(maxsize=256)
def _band(sigma: Activation, mean: float, spread: float) -> float:
    """The highest frequency in g that σ(m + sg) has, for the quadrature."""
    if sigma.hinges():
        return 0.0
    m = _probes(mean, spread)[0]
    g, spacing = np.linspace(-16, 16, 2**15, retstep=True)
    spectrum = np.abs(np.fft.rfft(sigma(m[:, None] + spread * g) * np.exp(-g * g / 4))).max(axis=0)
    frequencies = 2 * math.pi * np.fft.rfftfreq(len(g), float(spacing))
    if not spectrum[frequencies > _WIDEST_BAND].max() <= 1e-5 * spectrum.max():
        raise NoExactRoute(
            f"{sigma!r} is too sharp for quadrature on inputs of spread up to {spread:.3g}"
        )
    return float(
        min(
            frequencies[spectrum >= _EXACT * spectrum.max()].max(),
            _WIDEST_BAND * bool(spectrum.any()),
        )
    )


@lru_cache(maxsize=256)
def _degree(sigma: Activation, mean: float, spread: float, worst: float) -> int:
    (m, s), band = _probes(mean, spread), _band(sigma, mean, spread)
    g, spacing = np.linspace(-_REACH, _REACH, 2**17 + 1, retstep=True)
    energy = (np.square(sigma(m[:, None] + spread * g)) * np.exp(-g * g / 2)).sum(axis=1)
    energy *= spacing / math.sqrt(2 * math.pi)
    for degree in _DEGREES:
        if degree * band > 2 * _WIDEST_BAND**2:  # the table would be huge
            break
        kept = np.square(_coefficients(sigma, m, s, degree, band)).cumsum(axis=1)
        tails = (energy[:, None] - kept).max(axis=0) / (energy[np.abs(m) <= 1.3].max() or 1)
        if tails[-1] <= _EXACT:
            return int(np.argmax(tails <= _EXACT))
        if tails[-1] <= worst:
            return max(_DEGREES[0], int(np.argmax(tails <= worst)))
        if tails[-1] > (2000 * worst or 1e-3):  # more terms would not be enough
            break
    raise NoExactRoute(
        f"{sigma!r} is too sharp for a Hermite series on inputs of spread up to {spread:.3g}"
    )


def _spacing(degree: int, band: float) -> float:
    """The trapezoidal rule is exact below the frequency 2π/spacing."""
    return 2 * math.pi / (math.sqrt(degree) + 7 + band)


@lru_cache(maxsize=4)
def _quadrature(degree: int, spacing: float) -> tuple[_core.Data, int]:
    half = math.ceil(_REACH / spacing)
    g = spacing * np.arange(-half, half + 1)
    weights = spacing * _core.hermite_functions(g, degree)
    return as_sources(np.column_stack([g, np.ones_like(g)]), weights), len(g)
