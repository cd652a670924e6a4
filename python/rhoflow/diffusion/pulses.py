"""Finds a short change in an energy that a long step in time would pass over."""

import math

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from .energy import Energy
from .grid import Grid

_MOST_POINTS = 512  # at which the energy is watched
_ROUNDING = 1e-12  # of a value's size


class PulseFinder:
    """Watches each part of the energy that depends on time, at some of the grid's points."""

    def __init__(self, energy: Energy, grid: Grid) -> None:
        self.energy, self.dim = energy, grid.dim
        # A stride that divides the length of a row would see only a few columns.
        shuffled = np.random.default_rng(0).permutation(grid.points)
        self.points = thinned(shuffled, _MOST_POINTS)

    def safe_length(self, start: float, length: float, spacing: float) -> float:
        """The step's length, or a shorter one that ends inside its first pulse.

        A step sees the energy at its start, middle and end. Between those it is sampled at this
        spacing, and a pulse is a value that strays from the three by more than they differ.
        """
        half_count = math.ceil(length / (2 * spacing))
        if half_count < 2:
            return length
        delays = np.linspace(0, length, 2 * half_count + 1)
        values = self._values(start + delays)
        seen = values[::half_count]
        least, most = seen.min(axis=0), seen.max(axis=0)
        with np.errstate(invalid="ignore"):  # an interaction may be infinite at 0
            margin = most - least + _ROUNDING * np.abs(seen).max(axis=0)
            strays = ((values < least - margin) | (values > most + margin)).any(axis=1)
        return float(delays[strays.argmax()]) if strays.any() else length

    def _values(self, times: Floats) -> Floats:
        """A row for each time."""
        energy, points = self.energy, self.points
        parts = [energy._temperatures(times, self.dim)]
        if energy.potential.timed:
            parts.append(np.array([energy.potential(points, t) for t in times]))
        if energy.force.timed:
            parts.append(np.array([energy.force.gradient(points, t).ravel() for t in times]))
        if energy.interaction.timed:
            parts.append(np.array([energy.interaction(points - points[0], t) for t in times]))
        return np.hstack(parts)
