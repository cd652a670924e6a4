"""Covers an interval with as few polynomial pieces as fit a function to a tolerance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base import checks as check
from ..._base.checks import Floats

MOST_PIECES = 20_000
ENTRY_PROBES = np.array([0.7, -1.3, 2.9, -0.2])  # to see whether a function couples its entries
# A finished fit is checked at this many points, for a spike of at least this share of its size.
_PROBES, _LEAST_SPIKE = 4096, 1e-5
_MOST_SPLITS = 100  # at spikes, one within another
_FINEST = 2.0**-8


class FitError(ValueError):
    """A Python activation cannot be followed where the network needs it."""


@dataclass(frozen=True)
class Fitter:
    """Errors are relative to a piece's largest value, or to `floor` where that is larger."""

    function: Callable[[Floats], Floats]
    degree: int
    tolerance: float
    floor: float
    length: float  # on which the function bends near 0

    def cover(self, left: float, right: float, splits: int = 0) -> tuple[Floats, Floats]:
        """The pieces' edges, and their ascending coefficients in a variable on [−1, 1]."""
        edges = self._merge(self._bisect(left, right))
        coefficients = self._fit(edges[:-1], edges[1:])[0]
        spike = self._missed_spike(edges, coefficients)
        if spike is None:
            return edges, coefficients
        if not check.acts_on_each_entry(self.function, ENTRY_PROBES):
            return edges, coefficients  # it has no spike, and the caller refuses it
        if splits == _MOST_SPLITS:
            raise FitError(f"near z = {spike:.6g} it has too many spikes")
        # The nodes crowd at a piece's ends, so a spike on an edge is seen from both sides.
        lower, below = self.cover(left, spike, splits + 1)
        upper, above = self.cover(spike, right, splits + 1)
        return np.r_[lower[:-1], upper], np.vstack([below, above])

    def _missed_spike(self, edges: Floats, coefficients: Floats) -> float | None:
        """Where the pieces are furthest from the function, if that is far beyond the tolerance."""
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
        """Drop inner edges while that fits. Bisection leaves a ladder of them around a kink."""
        idle, parity = 0, 1
        while idle < 2:
            inner = np.arange(parity, len(edges) - 1, 2)
            spare = inner[self._fit(edges[inner - 1], edges[inner + 1])[1]] if len(inner) else inner
            edges = np.delete(edges, spare)
            idle, parity = (0 if len(spare) else idle + 1), 3 - parity
        return edges

    def _fit(self, lefts: Floats, rights: Floats) -> tuple[Floats, np.ndarray]:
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
        # Rounding z alone moves a value by eps |z σ′(z)|.
        reach = np.maximum(np.abs(lefts), np.abs(rights))
        wobble = 1e-15 * reach * np.abs(series[:, 1:]).sum(axis=1) / half_widths[:, 0]
        size = np.maximum(np.abs(values).max(axis=1), self.floor)
        good = error <= self.tolerance * size + np.minimum(wobble * self.degree, 1e-9 * size)

        # Small initial weights live near 0, where z⁴ needs pieces of its own to keep its digits.
        nearest = np.minimum(np.abs(lefts), np.abs(rights))
        finest = _FINEST * self.length
        inner = np.abs(self.function(np.copysign(np.maximum(nearest, finest), lefts + rights)))
        good &= (reach <= np.maximum(2 * nearest, 2 * finest)) | (
            np.abs(values).max(axis=1) <= 64 * inner
        )

        # What is left of a jump or a cusp when the interval cannot be halved again is a constant.
        unresolved = ~good & (half_widths[:, 0] <= 2.0**-51 * np.maximum(reach, self.length))
        series[unresolved] = values[unresolved, :1] * np.eye(self.degree + 1)[0]
        return np.einsum("pk,jk->pj", series, to_powers), good | unresolved

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Least squares on four times as many Chebyshev–Lobatto nodes as there are coefficients."""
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
