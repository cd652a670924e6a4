"""A schedule as a change of clock: the flow at time t is the plain flow at s(t) = ∫₀ᵗ ξ."""

import math

import numpy as np

from ..schedules import TimeFunction

# Panels grow geometrically from this time on. They are fixed, so s(t) depends on t alone.
_FIRST_EDGE, _PANELS_AN_OCTAVE = 2.0**-30, 16
_NODES, _TOLERANCE, _MOST_INTERVALS = 9, 1e-13, 2_000_000


class Clock:
    """It stands still from the reading `stop` on, where the flow is known to be at rest."""

    def __init__(self, schedule: TimeFunction, stop: float = math.inf) -> None:
        self.schedule, self.stop = schedule, stop
        self.totals = [0.0]  # s at each panel's start

    def __call__(self, t: float) -> float:
        return min(self._integral(t), self.stop)

    def _integral(self, t: float) -> float:
        if self.schedule.constant is not None:
            return self.schedule.constant * t
        panel = 0 if t < _FIRST_EDGE else 1 + int(math.log2(t / _FIRST_EDGE) * _PANELS_AN_OCTAVE)
        if len(self.totals) <= panel:
            edges = [_edge(number) for number in range(len(self.totals) - 1, panel + 1)]
            for integral in self._integrate(edges):
                self.totals.append(self.totals[-1] + integral)
        return self.totals[panel] + self._integrate([_edge(panel), t])[0]

    def time_of(self, reading: float, t: float) -> float:
        """The first time up to t at which the clock reads this much."""
        early, late = 0.0, t
        for _ in range(60):
            middle = (early + late) / 2
            early, late = (middle, late) if self(middle) < reading else (early, middle)
        return early

    def _integrate(self, edges: list[float]) -> list[float]:
        """Over each interval, by halving until Lobatto's rule agrees with itself.

        Its nodes include the ends, so a jump in ξ, as in a staircase decay, cannot hide near one.
        """
        legendre = np.polynomial.Legendre.basis(_NODES - 1)
        nodes = np.r_[-1, legendre.deriv().roots().real, 1]
        weights = 1 / (_NODES * (_NODES - 1) * legendre(nodes) ** 2)

        def rule(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            times = left[:, None] + (right - left)[:, None] * (1 + nodes) / 2
            values = self.schedule(times.ravel()).reshape(times.shape)
            return np.asarray((right - left) * (values * weights).sum(axis=1))

        left, right = np.array(edges[:-1]), np.array(edges[1:])
        owner, coarse, sums = np.arange(len(left)), rule(left, right), np.zeros(len(left))
        allowed = _TOLERANCE * np.maximum(np.abs(coarse), right)
        while len(left):
            middle = (left + right) / 2
            lower, upper = rule(left, middle), rule(middle, right)
            done = np.abs(lower + upper - coarse) <= allowed[owner]
            np.add.at(sums, owner[done], (lower + upper)[done])
            left, right = np.r_[left[~done], middle[~done]], np.r_[middle[~done], right[~done]]
            owner, coarse = np.tile(owner[~done], 2), np.r_[lower[~done], upper[~done]]
            if len(left) > _MOST_INTERVALS:
                raise ValueError(f"schedule is too erratic to integrate near t = {left[0]:g}")
        return list(map(float, sums))


def _edge(panel: int) -> float:
    return 0.0 if panel == 0 else _FIRST_EDGE * math.pow(2, (panel - 1) / _PANELS_AN_OCTAVE)
