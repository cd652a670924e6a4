"""Pairs of units whose product has a closed-form expectation, each as `pull` and as `matrix`.

Ridge units take x ~ N(0, I), and radial ones x ~ N(0, diag(variances)).
"""

from functools import cache

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.native import NativeActivation, sized
from ...models.activations.named import LEAKS
from .units import Pull, Units, as_sources, dots, tile_sums


class Homogeneous:
    """σ = λz + (1 − λ) relu(z), without biases: the arc-cosine kernel and a linear one."""

    @staticmethod
    def pull(targets: Units, sources: Units) -> Pull:
        (s, e), (other_s, other_e), a = _polar(targets.w), _polar(sources.w), targets.weights
        if targets.blur:  # a shorter direction is that of a unit with noise added to its input
            e = e * np.minimum(s / targets.blur, 1)
        leak, other_leak = LEAKS[str(targets.sigma)], LEAKS[str(sources.sigma)]
        weights = (1 - leak) * (1 - other_leak) * other_s * sources.weights
        value, turning = _sums("_arc_cosine", e, a, other_e, weights)
        along_w = (dots(a, value) - dots(turning, e)) * e
        along_w += turning
        along_w[s[:, 0] == 0] = 0
        value *= s
        if leak or other_leak:
            mean = np.einsum("jc,jk->ck", sources.weights, sources.w)
            value += (leak + other_leak) / 2 * np.einsum("ik,ck->ic", targets.w, mean)
            gain = np.where(s > 0, leak + other_leak, leak * (1 + other_leak)) / 2
            along_w += gain * np.einsum("ic,ck->ik", a, mean)
        return Pull(value, along_w, np.zeros(len(e)))

    @staticmethod
    def matrix(left: Units, right: Units) -> Floats:
        (s, e), (other_s, other_e) = _polar(left.w), _polar(right.w)
        leak, other_leak, c = LEAKS[str(left.sigma)], LEAKS[str(right.sigma)], e @ other_e.T
        kinked = (1 - leak) * (1 - other_leak) * _values("_arc_cosine", c)
        return np.asarray(s * other_s.T * (kinked + (leak + other_leak) / 2 * c))


class Erf:
    """(2/π) asin(w·w′ / √((1 + ‖w‖²)(1 + ‖w′‖²))), without biases."""

    @staticmethod
    def pull(targets: Units, sources: Units) -> Pull:
        (s, e), other_e = _polar(targets.w, 1), _polar(sources.w, 1)[1]
        value, turning = _sums("_arc_sine", e, targets.weights, other_e, sources.weights)
        return Pull(value, (turning - dots(turning, e) * e) / s, np.zeros(len(e)))

    @staticmethod
    def matrix(left: Units, right: Units) -> Floats:
        return _values("_arc_sine", _polar(left.w, 1)[1] @ _polar(right.w, 1)[1].T)


class Sin:
    """½ cos(b − b′) exp(−‖w − w′‖²/2), less the same for −w′ and −b′."""

    @staticmethod
    def pull(targets: Units, sources: Units) -> Pull:
        cos, sin, a = np.cos(targets.b)[:, None], np.sin(targets.b)[:, None], targets.weights
        even, odd = (wave(sources.b)[:, None] * sources.weights / 2 for wave in (np.cos, np.sin))
        mirrored = np.vstack([sources.w, -sources.w])
        weights = np.block([[even, odd], [-even, odd]])
        sums, along_w = _sums(
            "_radial", targets.w, np.hstack([a * cos, a * sin]), mirrored, weights
        )
        first, second = np.hsplit(sums, 2)
        return Pull(cos * first + sin * second, along_w, dots(a, cos * second - sin * first)[:, 0])

    @staticmethod
    def matrix(left: Units, right: Units) -> Floats:
        same, opposite = (
            np.cos(left.b[:, None] - sign * right.b) * _bumps(left.w, sign * right.w)
            for sign in (1, -1)
        )
        return np.asarray((same - opposite) / 2)


class RadialPair:
    """With precisions p and q, and t = 1 + v(p + q) on an axis of variance v, that axis gives

    exp(−(pqv (w − w′)² + p w² + q w′²) / 2t) / √t.
    """

    def __init__(self, precision: float, other_precision: float, variances: Floats) -> None:
        t = 1 + variances * (precision + other_precision)
        self.stretch = np.sqrt(precision * other_precision * variances / t)
        self.rates, self.half_log = (precision / t, other_precision / t), np.log(t).sum() / 4

    def pull(self, targets: Units, sources: Units) -> Pull:
        own, theirs = self._envelope(targets.w, 0), self._envelope(sources.w, 1)
        p, a = (targets.w * self.stretch).astype(targets.w.dtype), targets.weights
        value, along = _sums("_radial", p, a, sources.w * self.stretch, theirs * sources.weights)
        along_w = along * self.stretch - dots(a, value) * self.rates[0] * targets.w
        return Pull(own * value, own * along_w, np.zeros(len(p)))

    def matrix(self, left: Units, right: Units) -> Floats:
        bumps = _bumps(left.w * self.stretch, right.w * self.stretch)
        return np.asarray(self._envelope(left.w, 0) * self._envelope(right.w, 1).T * bumps)

    def _envelope(self, w: Floats, side: int) -> Floats:
        return np.asarray(np.exp(-dots(w * self.rates[side], w) / 2 - self.half_log))


def _polar(w: Floats, offset: float = 0) -> tuple[Floats, Floats]:
    s = np.sqrt(offset + dots(w, w))
    return s, w / np.where(s > 0, s, 1)


def _bumps(w: Floats, other: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return np.asarray(np.exp(-cdist(w, other, "sqeuclidean") / 2))


@cache
def _function(name: str, itemsize: int) -> NativeActivation:
    table: NativeActivation = sized("Activation", itemsize)(_core.Function.__members__[name])
    return table


def _values(name: str, c: Floats) -> Floats:
    return _function(name, c.itemsize).evaluate(c, 0).reshape(c.shape)


def _sums(name: str, p: Floats, a: Floats, q: Floats, weights: Floats) -> tuple[Floats, Floats]:
    sums = tile_sums(_function(name, p.itemsize), p, a, as_sources(q, weights), len(q), inner=True)
    return sums[:, : a.shape[1]], sums[:, a.shape[1] :]
