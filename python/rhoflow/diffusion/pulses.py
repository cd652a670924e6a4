"""Finds a short change in an energy that a long step in time would pass over."""

import math

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from .energy import FreeEnergy
from .grid import Grid

_MOST_POINTS = 512  # the most cells at which the energy is watched
_ROUNDING = 1e-12  # a change under this share of a value's size is not a pulse


class PulseFinder:
    """Watches each part of the energy that depends on time, at some of the grid's points."""

    def __init__(self, energy: FreeEnergy, grid: Grid) -> None:
        self.energy, self.dim = energy, grid.dim
        # Shuffle first: an even stride that divides a row's length would see only a few columns.
        shuffled = np.random.default_rng(0).permutation(grid.points)
        self.points = thinned(shuffled, _MOST_POINTS)

    def safe_length(self, start: float, length: float, spacing: float) -> float:
        """Return the step's length, or a shorter one that ends inside its first pulse.

        A step sees the energy only at its start, middle and end. Here the energy is sampled between
        those, `spacing` apart in time. A pulse is a value that lies outside the range of the three
        by more than that range's width.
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
        """Return the watched values, with a row for each time."""
        energy, points = self.energy, self.points
        columns = [energy._temperatures(times, self.dim)]
        if energy.potential.timed:
            columns.append(np.array([energy.potential(points, t) for t in times]))
        if energy.force.timed:
            columns.append(np.array([energy.force.gradient(points, t).ravel() for t in times]))
        if energy.interaction.timed:
            columns.append(np.array([energy.interaction(points - points[0], t) for t in times]))
        return np.hstack(columns)
