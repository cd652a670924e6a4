"""Derivatives of the pair force as its targets or its sources move, for the Hessian."""

import numpy as np

from ..._base.checks import Floats
from ..._base.differences import derivative
from ...models.activations import Radial
from . import pairs
from .hinges import HingeChanges
from .interface import ForceChanges
from .links import Link
from .units import Units, dots

_LENGTH_ON_A_KINK = 1e-3  # stands for the smooth length of a kinked unit whose w is 0
# The force is linear in the output weights, so a difference may move them by this many times
# their size.
_OUTER_LENGTH = 1e3


def changes_of(
    targets: Units, sources: Units | Link, variances: Floats, *, bias: bool
) -> ForceChanges:
    """The derivatives of `pairs.pair_force` at these arguments.

    They have a closed form if targets and sources are both piecewise linear.
    """
    if targets.sigma.hinges() and isinstance(sources, Units) and sources.sigma.hinges():
        return HingeChanges(targets, sources, variances)
    return SmoothChanges(targets, sources, variances, bias=bias)


class SmoothChanges(ForceChanges):
    """Derivatives by finite differences of the exact pair force."""

    def __init__(
        self, targets: Units, sources: Units | Link, variances: Floats, *, bias: bool
    ) -> None:
        # Between a unit and itself, second derivatives are sensitive to the tail of a series.
        is_own_source = isinstance(sources, Units) and sources.w is targets.w
        self.targets, self.sources = targets._replace(needs_exact_series=is_own_source), sources
        self.variances, self.bias = variances, bias
        self._force(self.targets, sources)  # raises NoExactRoute early if there is no formula

    def as_targets_move(self, move: Units) -> Floats:
        # Targets exert no force on each other, so each can have a step of its own.
        scales = self._scales(self.targets, move)
        return derivative(
            lambda h: self._force(_moved(self.targets, move, h), self.sources), scales
        )

    def as_sources_move(self, move: Units) -> Floats:
        sources = self.sources
        assert isinstance(sources, Units)
        scale = self._scales(sources, move).min()
        return derivative(lambda h: self._force(self.targets, _moved(sources, move, h)), scale)

    def _force(self, targets: Units, sources: Units | Link) -> Floats:
        return np.column_stack(pairs.pair_force(targets, sources, self.variances, bias=self.bias))

    def _scales(self, units: Units, move: Units) -> Floats:
        """How far along the move each unit's formulas stay smooth, as a column."""
        sigma, variances = units.sigma, self.variances
        smooth_length: Floats | float = 1.0
        if isinstance(sigma, Radial):
            smooth_length, variances = sigma.scale, np.ones_like(variances)
        elif sigma.kinked:  # only the spread of the input smooths a kink
            spreads = np.sqrt(dots(units.w * variances, units.w))
            smooth_length = np.where(spreads > 0, spreads, _LENGTH_ON_A_KINK)
        inner = (
            np.sqrt(dots(move.w * variances, move.w)) + np.abs(move.b)[:, None]
        ) / smooth_length
        outer = np.abs(move.weights).max() / (np.abs(units.weights).max() or 1) / _OUTER_LENGTH
        speeds = np.maximum(inner, outer)
        return np.asarray(1 / np.where(speeds > 0, speeds, speeds.max() or 1))


def _moved(units: Units, move: Units, h: Floats) -> Units:
    """The units after a step h along the move. h is one number, or a column with one for each."""
    return units._replace(
        w=units.w + h * move.w,
        b=units.b + np.ravel(h) * move.b,
        weights=units.weights + h * move.weights,
    )
