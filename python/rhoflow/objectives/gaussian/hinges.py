"""Second derivatives for piecewise linear units under Gaussian inputs, in closed form.

Such a unit is a sum of ReLUs, and relu(z) = 1[z > 0] z. So with x̃ = (x, 1), a network and each of
its derivatives is Σⱼ 1ⱼ qⱼ·x̃ for some vectors qⱼ, and all that is needed is E[1ᵢ 1ⱼ x̃ x̃ᵀ]; and the
kink's term, where relu″ = δ(z), which no finite sample sees.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..._base.checks import Floats
from .orthants import Wedges, density
from .pairs import whitened
from .units import Units, dots

_PAIRS_AT_ONCE, _PAIRS_KEPT, _FAR = 2**16, 2**22, 40.0


class Relus:
    """Units as sums of bend·relu(sign·z + offset), with a row for each term of each unit."""

    def __init__(self, units: Units) -> None:
        hinges = units.sigma.hinges()
        assert hinges is not None
        constant, slope, knots, bends = hinges
        terms = [(constant, 0.0, 1.0), (slope, 1.0, 0.0), (-slope, -1.0, 0.0)]
        terms += [(bend, 1.0, -knot) for knot, bend in zip(knots, bends, strict=True)]
        kept = [term for term in terms if term[0]] or terms[:1]
        self.count = len(kept)
        self.bend, self.sign, offset = np.repeat(kept, len(units.w), axis=0).T[:, :, None]

        self.a, self.w = self.spread_out(units)
        self.w[:, -1:] += offset
        self.s, mean = np.sqrt(dots(self.w[:, :-1], self.w[:, :-1])), self.w[:, -1:]
        self.inverse = np.divide(1, self.s, where=self.s > 0, out=np.zeros_like(self.s))
        self.e = self.w[:, :-1] * self.inverse
        # Without spread a unit is on or off for good; on its kink, it has the slope on the left.
        fixed = _FAR * np.where(mean == 0, -self.sign, np.sign(mean))
        self.h = np.where(self.s > 0, np.clip(mean * self.inverse, -_FAR, _FAR), fixed)

    def spread_out(self, units: Units) -> tuple[Floats, Floats]:
        """The ReLUs' a and (w, b), or their moves."""
        a, w = (np.tile(p, (self.count, 1)) for p in (units.weights, np.c_[units.w, units.b]))
        return self.bend * a, self.sign * w

    def gathered(self, along_a: Floats, along_w: Floats) -> Floats:
        rows = np.hstack([self.bend * along_a, self.sign * along_w])
        return np.asarray(rows.reshape(self.count, -1, rows.shape[1]).sum(axis=0))


class HingeChanges:
    def __init__(self, targets: Units, sources: Units, variances: Floats) -> None:
        self.variances = variances
        self.own, self.other = (Relus(whitened(units, variances)) for units in (targets, sources))
        self.kept: dict[int, Wedges] = {}

    def as_sources_move(self, move: Units) -> Floats:
        own, other = self.own, self.other
        da, dw = other.spread_out(whitened(move, self.variances))
        moments = self._moments(da.T[:, :, None] * other.w + other.a.T[:, :, None] * dw)
        return self._result(_along(moments, own.w), _across(moments, own.a))

    def as_targets_move(self, move: Units) -> Floats:
        da, dw = self.own.spread_out(whitened(move, self.variances))
        return self._result(_along(self._pull, dw), _across(self._pull, da) + self._kink(dw))

    def _result(self, along_a: Floats, along_w: Floats) -> Floats:
        along_w[:, :-1] *= np.sqrt(self.variances)
        return self.own.gathered(along_a, along_w)

    @cached_property
    def _pull(self) -> Floats:
        return self._moments(self.other.a.T[:, :, None] * self.other.w)

    def _moments(self, vectors: Floats) -> Floats:
        """Σⱼ E[1ᵢ 1ⱼ x̃ x̃ᵀ] qⱼ, for the vectors q of each output; by Stein's lemma, twice."""
        other_e, k = self.other.e, self.other.h.T
        sums = np.empty((len(vectors), *self.own.w.shape))
        for rows, wedges in self._tiles():
            e, h = self.own.e[rows], self.own.h[rows]
            face, other_face = density(h) * wedges.on, density(k) * wedges.other_on
            corner = density(h) * wedges.corner
            for q, out in zip(vectors, sums[:, rows], strict=True):
                ours, theirs, constant = e @ q[:, :-1].T, dots(other_e, q[:, :-1]).T, q[:, -1]
                along = face * (constant - h * ours) + corner * (theirs - wedges.rho * ours)
                other = other_face * (constant - k * theirs) + corner * (ours - wedges.rho * theirs)
                out[...] = wedges.both @ q
                out[:, :-1] += along.sum(axis=1, keepdims=True) * e + other @ other_e
                out[:, -1:] += dots(face, ours) + other_face @ theirs.T
        return sums

    def _kink(self, dw: Floats) -> Floats:
        """E[δ(zᵢ) (aᵢ·f) x̃ x̃ᵀ] dwᵢ. On the kink x = −h e + ξ, with ξ normal and across e."""
        own, other, s = self.own, self.other, self.other.s.T
        sums = np.empty_like(dw)
        for rows, wedges in self._tiles():
            e, h, weights = own.e[rows], own.h[rows], own.a[rows] @ other.a.T
            along = dots(dw[rows, :-1], e)
            shift, turn = dw[rows, -1:] - h * along, dw[rows, :-1] - along * e
            means = (other.w[:, -1] - s * wedges.rho * h) * wedges.on
            level = dots(weights, means + s * wedges.r**2 * wedges.corner)
            weights *= s
            turned = turn @ other.e.T
            constant = shift * level + dots(weights * wedges.on, turned)
            across = weights * (shift * wedges.on + wedges.corner * turned) @ other.e
            across += level * turn - (dots(across, e) + h * constant) * e
            sums[rows] = density(h) * own.inverse[rows] * np.hstack([across, constant])
        return sums

    def _tiles(self) -> Iterator[tuple[slice, Wedges]]:
        own, other = self.own, self.other
        size = max(16, _PAIRS_AT_ONCE // len(other.e))
        for first in range(0, len(own.e), size):
            rows = slice(first, first + size)
            wedges = self.kept.get(first) or Wedges.of(
                own.e[rows], own.h[rows, 0], other.e, other.h[:, 0]
            )
            if first * len(other.e) < _PAIRS_KEPT:
                self.kept[first] = wedges
            yield rows, wedges


def _along(moments: Floats, w: Floats) -> Floats:
    return np.asarray(np.einsum("cik,ik->ic", moments, w))


def _across(moments: Floats, a: Floats) -> Floats:
    return np.asarray(np.einsum("cik,ic->ik", moments, a))
