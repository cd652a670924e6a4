"""Derivatives of the pair force between piecewise linear units, in closed form.

Such a unit is a sum of ReLUs, and relu(z) = 1[z > 0] z. Write x̃ = (x, 1), and 1ⱼ for the indicator
that ReLU j is on. Then a network and each of its derivatives has the form Σⱼ 1ⱼ qⱼ·x̃, for some
vectors qⱼ. So two expectations are enough. One is E[1ᵢ 1ⱼ x̃ x̃ᵀ]. The other is the kink's term,
which comes from relu″ = δ(z), and which no finite sample sees.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..._base.checks import Floats
from .interface import ForceChanges
from .orthants import Wedges, density
from .pairs import whitened
from .units import Units, dots

# To bound the memory, the pairs' `Wedges` are made in bands, and only so many are kept for reuse.
_PAIRS_AT_ONCE, _PAIRS_KEPT = 2**16, 2**22
_FAR = 40.0  # standard deviations from a kink, where the normal density underflows to 0


class Relus:
    """Units as sums of terms bend·relu(sign·z + offset). Arrays have a row for each term of each.

    Attributes:
        count: The number of terms in a unit.
        a: Each ReLU's output weights, with its bend in them.
        w: Its inner weights, followed by its bias.
        s: The spread of its input. `inverse_s` is 1/s, or 0 where s is 0.
        e: The direction of its inner weights.
        h: The mean of its input over s, so that it is on where e·x > −h.
    """

    def __init__(self, units: Units) -> None:
        hinges = units.sigma.hinges()
        assert hinges is not None
        constant, slope, knots, bends = hinges
        # Each term is (bend, sign, offset), with 1 = relu(1) and z = relu(z) − relu(−z).
        terms = [(constant, 0.0, 1.0), (slope, 1.0, 0.0), (-slope, -1.0, 0.0)]
        terms += [(bend, 1.0, -knot) for knot, bend in zip(knots, bends, strict=True)]
        kept = [term for term in terms if term[0]] or terms[:1]
        self.count = len(kept)
        self.bend, self.sign, offset = np.repeat(kept, len(units.w), axis=0).T[:, :, None]

        self.a, self.w = self.per_relu(units)
        self.w[:, -1:] += offset
        self.s, mean = np.sqrt(dots(self.w[:, :-1], self.w[:, :-1])), self.w[:, -1:]
        self.inverse_s = np.divide(1, self.s, where=self.s > 0, out=np.zeros_like(self.s))
        self.e = self.w[:, :-1] * self.inverse_s
        # A ReLU with no spread is always on or always off. One that sits exactly on its kink takes
        # the slope on the left of it.
        fixed = _FAR * np.where(mean == 0, -self.sign, np.sign(mean))
        self.h = np.where(self.s > 0, np.clip(mean * self.inverse_s, -_FAR, _FAR), fixed)

    def per_relu(self, units: Units) -> tuple[Floats, Floats]:
        """The ReLUs' a and (w, b), without offsets, from the units' own. It maps moves too."""
        a, w = (np.tile(p, (self.count, 1)) for p in (units.weights, np.c_[units.w, units.b]))
        return self.bend * a, self.sign * w

    def per_unit(self, along_a: Floats, along_w: Floats) -> Floats:
        """Sum gradients in the ReLUs' a and (w, b) into gradients in the units', side by side."""
        stacked = np.hstack([self.bend * along_a, self.sign * along_w])
        return np.asarray(stacked.reshape(self.count, -1, stacked.shape[1]).sum(axis=0))


class HingeChanges(ForceChanges):
    """The exact derivatives of the pair force, for piecewise linear targets and sources."""

    def __init__(self, targets: Units, sources: Units, variances: Floats) -> None:
        self.variances = variances
        self.own, self.other = (Relus(whitened(units, variances)) for units in (targets, sources))
        self.kept: dict[int, Wedges] = {}

    def as_sources_move(self, move: Units) -> Floats:
        own, other = self.own, self.other
        da, dw = other.per_relu(whitened(move, self.variances))
        moments = self._moments(da.T[:, :, None] * other.w + other.a.T[:, :, None] * dw)
        return self._result(_dot_with_w(moments, own.w), _sum_over_outputs(moments, own.a))

    def as_targets_move(self, move: Units) -> Floats:
        da, dw = self.own.per_relu(whitened(move, self.variances))
        return self._result(
            _dot_with_w(self._source_moments, dw),
            _sum_over_outputs(self._source_moments, da) + self._kink(dw),
        )

    def _result(self, along_a: Floats, along_w: Floats) -> Floats:
        """Undo the whitening of the inputs and the splitting into ReLUs."""
        along_w[:, :-1] *= np.sqrt(self.variances)
        return self.own.per_unit(along_a, along_w)

    @cached_property
    def _source_moments(self) -> Floats:
        """E[1ᵢ g x̃] for each output of the sources' sum g and each target ReLU i."""
        return self._moments(self.other.a.T[:, :, None] * self.other.w)

    def _moments(self, vectors: Floats) -> Floats:
        """Σⱼ E[1ᵢ 1ⱼ x̃ x̃ᵀ] qⱼ for each output and target ReLU i, by Stein's lemma applied twice.

        `vectors` holds the qⱼ, (c, source ReLUs, d + 1). The result is (c, target ReLUs, d + 1).
        The lemma leaves terms on the two faces of each wedge, and on the corner where they meet.
        """
        other_e, k = self.other.e, self.other.h.T
        sums = np.empty((len(vectors), *self.own.w.shape))
        for band, wedges in self._bands():
            e, h = self.own.e[band], self.own.h[band]
            face, other_face = density(h) * wedges.on, density(k) * wedges.other_on
            corner = density(h) * wedges.corner
            for q, out in zip(vectors, sums[:, band], strict=True):
                ours, theirs, constant = e @ q[:, :-1].T, dots(other_e, q[:, :-1]).T, q[:, -1]
                along = face * (constant - h * ours) + corner * (theirs - wedges.rho * ours)
                other = other_face * (constant - k * theirs) + corner * (ours - wedges.rho * theirs)
                out[...] = wedges.both @ q
                out[:, :-1] += along.sum(axis=1, keepdims=True) * e + other @ other_e
                out[:, -1:] += dots(face, ours) + other_face @ theirs.T
        return sums

    def _kink(self, dw: Floats) -> Floats:
        """The kink's term E[δ(zᵢ) (aᵢ·g) x̃ x̃ᵀ] dwᵢ, for each target ReLU i.

        On the kink x = −h e + ξ, where ξ is standard normal in the directions orthogonal to e.
        """
        own, other, s = self.own, self.other, self.other.s.T
        sums = np.empty_like(dw)
        for band, wedges in self._bands():
            e, h, weights = own.e[band], own.h[band], own.a[band] @ other.a.T
            along = dots(dw[band, :-1], e)
            shift, turn = dw[band, -1:] - h * along, dw[band, :-1] - along * e
            means = (other.w[:, -1] - s * wedges.rho * h) * wedges.on
            level = dots(weights, means + s * wedges.r**2 * wedges.corner)
            weights *= s
            turned = turn @ other.e.T
            constant = shift * level + dots(weights * wedges.on, turned)
            across = weights * (shift * wedges.on + wedges.corner * turned) @ other.e
            across += level * turn - (dots(across, e) + h * constant) * e
            sums[band] = density(h) * own.inverse_s[band] * np.hstack([across, constant])
        return sums

    def _bands(self) -> Iterator[tuple[slice, Wedges]]:
        """Yield bands of the target ReLUs, each with its wedges against all the source ReLUs."""
        own, other = self.own, self.other
        size = max(16, _PAIRS_AT_ONCE // len(other.e))
        for first in range(0, len(own.e), size):
            band = slice(first, first + size)
            wedges = self.kept.get(first) or Wedges.of(
                own.e[band], own.h[band, 0], other.e, other.h[:, 0]
            )
            if first * len(other.e) < _PAIRS_KEPT:
                self.kept[first] = wedges
            yield band, wedges


def _dot_with_w(moments: Floats, w: Floats) -> Floats:
    return np.asarray(np.einsum("cik,ik->ic", moments, w))


def _sum_over_outputs(moments: Floats, a: Floats) -> Floats:
    return np.asarray(np.einsum("cik,ic->ik", moments, a))
