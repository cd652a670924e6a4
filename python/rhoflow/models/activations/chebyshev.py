"""Fits a function on an interval with polynomial pieces, each to a given tolerance.

The interval is halved until a Chebyshev series fits every piece. Neighbouring pieces are then
merged where one series fits both. Last, a fine grid looks for spikes that the nodes missed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base import checks as check
from ..._base.checks import Floats

MOST_PIECES = 20_000  # a function that needs more on one interval is refused
# Points at which to test whether a function's value at one entry depends on the other entries.
ENTRY_PROBES = np.array([0.7, -1.3, 2.9, -0.2])
# A finished fit is checked at this many points, for a spike of at least this share of its size.
_PROBES, _LEAST_SPIKE = 4096, 1e-5
_MOST_SPLITS = 100  # the depth to which an interval is split again and again at missed spikes
# Rounding z changes σ(z) by about `_ROUNDING` |z σ′(z)|. A piece may have that error on top of the
# tolerance, up to `_MOST_ROUNDING` of its size.
_ROUNDING, _MOST_ROUNDING = 1e-15, 1e-9
# A piece that spans over an octave of |z| may grow by at most `_MOST_GROWTH` from its inner end.
# That rule stops at `_FINEST` bending lengths from 0.
_MOST_GROWTH, _FINEST = 64, 2.0**-8
_NARROWEST = 2.0**-51  # a half-width under this share of |z| is a few floats, and cannot be halved


class FitError(ValueError):
    """A Python activation cannot be fitted on the range of z that the network needs."""


@dataclass(frozen=True)
class Fitter:
    """Fits polynomial pieces of one degree to a function.

    Attributes:
        function: The vectorised function, in float64.
        degree: The degree of each piece.
        tolerance: The error allowed in a piece, relative to its largest value.
        floor: A piece whose largest value is below this has its error measured against this.
        length: The scale of z on which the function bends near 0.
    """

    function: Callable[[Floats], Floats]
    degree: int
    tolerance: float
    floor: float
    length: float

    def cover(self, left: float, right: float, splits: int = 0) -> tuple[Floats, Floats]:
        """Fit P pieces that cover [left, right]. `splits` is the depth of the recursion.

        Returns:
            The edges of the pieces, (P + 1,), and their coefficients, (P, degree + 1), in ascending
                powers of a variable that runs from −1 to 1 over the piece.
        """
        edges = self._merge(self._bisect(left, right))
        coefficients = self._fit(edges[:-1], edges[1:])[0]
        spike = self._missed_spike(edges, coefficients)
        if spike is None:
            return edges, coefficients
        if not check.acts_on_each_entry(self.function, ENTRY_PROBES):
            # The mismatch is no spike: the function couples its entries, and `Fitted` refuses it.
            return edges, coefficients
        if splits == _MOST_SPLITS:
            raise FitError(f"near z = {spike:.6g} it has too many spikes")
        # Make the spike an edge. Nodes crowd at a piece's ends, so both sides will then see it.
        lower, below = self.cover(left, spike, splits + 1)
        upper, above = self.cover(spike, right, splits + 1)
        return np.r_[lower[:-1], upper], np.vstack([below, above])

    def _missed_spike(self, edges: Floats, coefficients: Floats) -> float | None:
        """The z at which the pieces are furthest from the function, or None if they are near it."""
        # The offset keeps the probes away from the round numbers at which the edges lie.
        z = edges[0] + (edges[-1] - edges[0]) * (np.arange(_PROBES) + np.euler_gamma) / _PROBES
        piece = np.clip(np.searchsorted(edges, z) - 1, 0, len(coefficients) - 1)
        t = 2 * (z - edges[piece]) / np.diff(edges)[piece] - 1
        values = self.function(z)
        errors = np.abs(np.polynomial.polynomial.polyval(t, coefficients[piece].T, False) - values)
        worst = int(errors.argmax())
        size = max(float(np.abs(values).max()), self.floor)
        is_missed = errors[worst] > _LEAST_SPIKE * size and edges[0] < z[worst] < edges[-1]
        return float(z[worst]) if is_missed else None

    def _bisect(self, left: float, right: float) -> Floats:
        """Halve the interval until every piece fits, and return the edges in increasing order."""
        edges, lefts, rights = [left, right], np.array([left]), np.array([right])
        while len(lefts):
            bad = ~self._fit(lefts, rights)[1]
            middles = (lefts[bad] + rights[bad]) / 2
            edges.extend(middles)
            lefts, rights = np.r_[lefts[bad], middles], np.r_[middles, rights[bad]]
            if len(edges) > MOST_PIECES:
                raise FitError(
                    f"it takes over {MOST_PIECES:,} pieces on [{left:g}, {right:g}]: it oscillates "
                    f"too much there, or its values are noisier than {self.tolerance:g}"
                )
        return np.sort(edges)

    def _merge(self, edges: Floats) -> Floats:
        """Remove each inner edge whose two pieces can be fitted as one.

        Bisection leaves a ladder of needless edges around a kink. Two neighbouring edges cannot be
        judged at once, so the passes take the odd and the even edges in turn, until neither kind
        loses any.
        """
        idle_passes, first = 0, 1
        while idle_passes < 2:
            inner = np.arange(first, len(edges) - 1, 2)
            spare = inner[self._fit(edges[inner - 1], edges[inner + 1])[1]] if len(inner) else inner
            edges = np.delete(edges, spare)
            idle_passes = 0 if len(spare) else idle_passes + 1
            first = 2 if first == 1 else 1
        return edges

    def _fit(self, lefts: Floats, rights: Floats) -> tuple[Floats, np.ndarray]:
        """Fit one polynomial to each of P intervals.

        Returns:
            The coefficients, as `cover` gives them, and whether each fit is acceptable, (P,).
        """
        nodes, to_chebyshev, to_values, to_powers = self._matrices
        half_widths = (rights - lefts)[:, None] / 2
        points = lefts[:, None] + half_widths * (1 + nodes)
        # A piece is open on its left, so that a jump at an edge belongs to neither side.
        points = np.clip(points, np.nextafter(lefts, np.inf)[:, None], rights[:, None])
        values = self.function(points.ravel()).reshape(points.shape)

        # einsum, unlike a BLAS product, rounds a row alike however many rows there are.
        series = np.einsum("pn,kn->pk", values - values[:, :1], to_chebyshev)
        series[:, 0] += values[:, 0]
        error = np.abs(np.einsum("pk,nk->pn", series, to_values) - values).max(axis=1)
        reach = np.maximum(np.abs(lefts), np.abs(rights))
        rounding = _ROUNDING * reach * np.abs(series[:, 1:]).sum(axis=1) / half_widths[:, 0]
        size = np.maximum(np.abs(values).max(axis=1), self.floor)
        rounding_allowance = np.minimum(rounding * self.degree, _MOST_ROUNDING * size)
        good = error <= self.tolerance * size + rounding_allowance

        # Small initial weights keep z near 0. A function such as z⁴ is tiny there, and needs short
        # pieces to keep its relative accuracy.
        nearest = np.minimum(np.abs(lefts), np.abs(rights))
        finest = _FINEST * self.length
        inner = np.abs(self.function(np.copysign(np.maximum(nearest, finest), lefts + rights)))
        good &= (reach <= np.maximum(2 * nearest, 2 * finest)) | (
            np.abs(values).max(axis=1) <= _MOST_GROWTH * inner
        )

        # At a jump or a cusp, a piece that cannot be halved again is accepted as a constant.
        unresolved = ~good & (half_widths[:, 0] <= _NARROWEST * np.maximum(reach, self.length))
        series[unresolved] = values[unresolved, :1] * np.eye(self.degree + 1)[0]
        return np.einsum("pk,jk->pj", series, to_powers), good | unresolved

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The nodes on [−1, 1], and the three linear maps of a fit.

        The maps take values at the nodes to a Chebyshev series, a series to its values, and a
        series to ascending powers. The first is a least-squares fit, on about four times as many
        Chebyshev–Lobatto nodes as there are coefficients.
        """
        chebyshev = np.polynomial.chebyshev
        count = 4 * (self.degree + 1)
        nodes = np.cos(np.pi * np.arange(count + 1) / count)
        to_values = chebyshev.chebvander(nodes, self.degree)
        weights = np.r_[0.5, np.ones(count - 1), 0.5]
        to_chebyshev = (
            to_values.T * weights / (weights[:, None] * to_values**2).sum(axis=0)[:, None]
        )
        to_powers = np.zeros((self.degree + 1, self.degree + 1))
        for k in range(self.degree + 1):
            to_powers[: k + 1, k] = chebyshev.cheb2poly(np.eye(k + 1)[k])
        return nodes, to_chebyshev, to_values, to_powers
