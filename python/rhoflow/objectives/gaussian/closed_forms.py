"""The pairs of units for which E[φ φ′] has a closed form.

Throughout, a weight vector is written w = s e, with a length s and a direction e.
"""

from functools import cache

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.native import NativeActivation, sized
from ...models.activations.named import LEAKS
from .interface import PairForce, PairFormula
from .units import Units, as_sources, dots, tile_sums


class HomogeneousPair(PairFormula):
    """Units σ(z) = λz + (1 − λ) relu(z) without biases, where λ is the leak.

    With c = e·e′, E[φ φ′] = s s′ ((1 − λ)(1 − λ′) K(c) + (λ + λ′) c/2). Here K is the arc-cosine
    kernel, K(c) = (√(1 − c²) + (π − arccos c) c)/2π.
    """

    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        (s, e), (other_s, other_e), a = _polar(targets.w), _polar(sources.w), targets.weights
        if targets.blur:  # a shorter direction is that of a unit with noise added to its input
            e = e * np.minimum(s / targets.blur, 1)
        leak, other_leak = LEAKS[str(targets.sigma)], LEAKS[str(sources.sigma)]
        weights = (1 - leak) * (1 - other_leak) * other_s * sources.weights
        value, along_e = _sums("_arc_cosine", e, a, other_e, weights)
        along_w = (dots(a, value) - dots(along_e, e)) * e
        along_w += along_e
        along_w[s[:, 0] == 0] = 0
        value *= s
        if leak or other_leak:
            linear_sum = np.einsum("jc,jk->ck", sources.weights, sources.w)
            value += (leak + other_leak) / 2 * np.einsum("ik,ck->ic", targets.w, linear_sum)
            # A unit at w = 0 takes the slope on the left of its kink, which is its leak.
            gain = np.where(s > 0, leak + other_leak, leak * (1 + other_leak)) / 2
            along_w += gain * np.einsum("ic,ck->ik", a, linear_sum)
        return PairForce(value, along_w, np.zeros(len(e)))

    def pair_matrix(self, left: Units, right: Units) -> Floats:
        (s, e), (other_s, other_e) = _polar(left.w), _polar(right.w)
        leak, other_leak, c = LEAKS[str(left.sigma)], LEAKS[str(right.sigma)], e @ other_e.T
        kinked = (1 - leak) * (1 - other_leak) * _values("_arc_cosine", c)
        return np.asarray(s * other_s.T * (kinked + (leak + other_leak) / 2 * c))


class ErfPair(PairFormula):
    """Erf units without biases: E[φ φ′] = (2/π) asin(w·w′ / √((1 + ‖w‖²)(1 + ‖w′‖²)))."""

    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        (s, e), other_e = _polar(targets.w, 1), _polar(sources.w, 1)[1]
        value, along_e = _sums("_arc_sine", e, targets.weights, other_e, sources.weights)
        return PairForce(value, (along_e - dots(along_e, e) * e) / s, np.zeros(len(e)))

    def pair_matrix(self, left: Units, right: Units) -> Floats:
        return _values("_arc_sine", _polar(left.w, 1)[1] @ _polar(right.w, 1)[1].T)


class SinPair(PairFormula):
    """Sine units: E[φ φ′] is ½ cos(b − b′) exp(−‖w − w′‖²/2), less the same at −w′ and −b′."""

    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        # cos(b − b′) = cos b cos b′ + sin b sin b′, so this is two sums of Gaussian bumps, over the
        # sources and their mirror images. The two go through the tile kernel as separate outputs.
        cos, sin, a = np.cos(targets.b)[:, None], np.sin(targets.b)[:, None], targets.weights
        even, odd = (wave(sources.b)[:, None] * sources.weights / 2 for wave in (np.cos, np.sin))
        mirrored = np.vstack([sources.w, -sources.w])
        weights = np.block([[even, odd], [-even, odd]])
        sums, along_w = _sums(
            "_radial", targets.w, np.hstack([a * cos, a * sin]), mirrored, weights
        )
        first, second = np.hsplit(sums, 2)
        return PairForce(
            cos * first + sin * second, along_w, dots(a, cos * second - sin * first)[:, 0]
        )

    def pair_matrix(self, left: Units, right: Units) -> Floats:
        same, opposite = (
            np.cos(left.b[:, None] - sign * right.b) * _bumps(left.w, sign * right.w)
            for sign in (1, -1)
        )
        return np.asarray((same - opposite) / 2)


class RadialPair(PairFormula):
    """Radial units exp(−p‖x − w‖²/2) and exp(−q‖x − w′‖²/2), on x ~ N(0, diag(variances)).

    The precisions p and q are 1/scale². E[φ φ′] is a product over the axes. With t = 1 + v(p + q),
    an axis of variance v gives the factor

        exp(−(pqv (w − w′)² + p w² + q w′²) / 2t) / √t.

    That is a Gaussian bump in the stretched difference w − w′, times an envelope for each unit.
    """

    def __init__(self, precision: float, other_precision: float, variances: Floats) -> None:
        t = 1 + variances * (precision + other_precision)
        self.stretch = np.sqrt(precision * other_precision * variances / t)
        self.rate, self.other_rate = precision / t, other_precision / t
        self.half_log = np.log(t).sum() / 4  # each unit takes half of log √t

    def pair_force(self, targets: Units, sources: Units) -> PairForce:
        own, theirs = (
            self._envelope(targets.w, self.rate),
            self._envelope(sources.w, self.other_rate),
        )
        p, a = (targets.w * self.stretch).astype(targets.w.dtype), targets.weights
        value, along = _sums("_radial", p, a, sources.w * self.stretch, theirs * sources.weights)
        along_w = along * self.stretch - dots(a, value) * self.rate * targets.w
        return PairForce(own * value, own * along_w, np.zeros(len(p)))

    def pair_matrix(self, left: Units, right: Units) -> Floats:
        bumps = _bumps(left.w * self.stretch, right.w * self.stretch)
        own, theirs = self._envelope(left.w, self.rate), self._envelope(right.w, self.other_rate)
        return np.asarray(own * theirs.T * bumps)

    def _envelope(self, w: Floats, rate: Floats) -> Floats:
        """The factor of E[φ φ′] that depends on one of the two units alone, (N, 1)."""
        return np.asarray(np.exp(-dots(w * rate, w) / 2 - self.half_log))


def _polar(w: Floats, offset: float = 0) -> tuple[Floats, Floats]:
    """s = √(offset + ‖w‖²) for each row, as a column, and e = w/s, which is 0 where s is."""
    s = np.sqrt(offset + dots(w, w))
    return s, w / np.where(s > 0, s, 1)


def _bumps(w: Floats, other: Floats) -> Floats:
    """exp(−‖wᵢ − w′ⱼ‖²/2) for all pairs of rows."""
    from scipy.spatial.distance import cdist

    return np.asarray(np.exp(-cdist(w, other, "sqeuclidean") / 2))


@cache
def _pair_function(name: str, itemsize: int) -> NativeActivation:
    """The core's function of this name, in the precision that has `itemsize` bytes."""
    table: NativeActivation = sized("Activation", itemsize)(_core.Function.__members__[name])
    return table


def _values(name: str, c: Floats) -> Floats:
    """The core's function of this name at each entry of c."""
    return _pair_function(name, c.itemsize).evaluate(c, 0).reshape(c.shape)


def _sums(name: str, p: Floats, a: Floats, q: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """`tile_sums` over sources at q, split into the sums of values and their gradients in p."""
    sums = tile_sums(
        _pair_function(name, p.itemsize), p, a, as_sources(q, weights), len(q), inner=True
    )
    return sums[:, : a.shape[1]], sums[:, a.shape[1] :]
