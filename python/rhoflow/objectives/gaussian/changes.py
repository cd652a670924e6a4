"""Derivatives of `pairs.pull`, as the units that feel it or its sources move."""

import numpy as np

from ..._base.checks import Floats
from ..._base.differences import derivative
from ...models.activations import Radial
from . import pairs
from .hinges import HingeChanges
from .links import Link
from .units import Units, dots


def changes_of(
    targets: Units, sources: Units | Link, variances: Floats, *, bias: bool
) -> "HingeChanges | SmoothChanges":
    """Its methods take a move as `Units`, and give the columns of a, w and b."""
    if targets.sigma.hinges() and isinstance(sources, Units) and sources.sigma.hinges():
        return HingeChanges(targets, sources, variances)
    return SmoothChanges(targets, sources, variances, bias=bias)


class SmoothChanges:
    """By differences of the exact formulas."""

    def __init__(
        self, targets: Units, sources: Units | Link, variances: Floats, *, bias: bool
    ) -> None:
        # Second derivatives feel the tail of a series between a unit and itself.
        itself = isinstance(sources, Units) and sources.w is targets.w
        self.targets, self.sources = targets._replace(whole_series=itself), sources
        self.variances, self.bias = variances, bias
        self._pull(self.targets, sources)  # if there is no route, say so now

    def as_targets_move(self, move: Units) -> Floats:
        # Each target has its own step, since they do not feel each other.
        scales = self._scales(self.targets, move)
        return derivative(lambda h: self._pull(_moved(self.targets, move, h), self.sources), scales)

    def as_sources_move(self, move: Units) -> Floats:
        sources = self.sources
        assert isinstance(sources, Units)
        scale = self._scales(sources, move).min()
        return derivative(lambda h: self._pull(self.targets, _moved(sources, move, h)), scale)

    def _pull(self, targets: Units, sources: Units | Link) -> Floats:
        return np.column_stack(pairs.pull(targets, sources, self.variances, bias=self.bias))

    def _scales(self, units: Units, move: Units) -> Floats:
        """How far along the move each unit's formulas stay smooth, as a column."""
        sigma, variances = units.sigma, self.variances
        room: Floats | float = 1.0
        if isinstance(sigma, Radial):
            room, variances = sigma.scale, np.ones_like(variances)
        elif sigma.kinked:  # only the spread of the input smooths a kink
            spreads = np.sqrt(dots(units.w * variances, units.w))
            room = np.where(spreads > 0, spreads, 1e-3)
        inner = (np.sqrt(dots(move.w * variances, move.w)) + np.abs(move.b)[:, None]) / room
        outer = np.abs(move.weights).max() / (np.abs(units.weights).max() or 1) / 1e3
        speeds = np.maximum(inner, outer)
        return np.asarray(1 / np.where(speeds > 0, speeds, speeds.max() or 1))


def _moved(units: Units, move: Units, h: Floats) -> Units:
    return units._replace(
        w=units.w + h * move.w,
        b=units.b + np.ravel(h) * move.b,
        weights=units.weights + h * move.weights,
    )
