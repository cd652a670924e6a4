"""Steppers for the Fokker–Planck equation. Each step applies exponentials of the operator."""

import math
import time
from typing import Any

import numpy as np

from .. import _core
from .._checks import Floats
from .fields import Field, Part
from .grid_stepper import GridStepper
from .pulses import PulseFinder

_MOST_JUMPS = 1e14
# Under an energy that changes in time, a step is at most this share of the time so far, and the
# energy is sampled this many times within such a step.
_LONGEST_SHARE, _SAMPLES_IN_A_STEP = 1 / 32, 32


class _Propagator(GridStepper):
    method = "Fokker–Planck"

    def __init__(self, field: Field, density: Floats, t: float) -> None:
        super().__init__(field, density)
        self.end, self.time, self.steps = t, 0.0, 0
        self.core = _core.Generator(field.grid._native)
        self.core.set([(1.0, *field.part(density, 0.0))])
        if not self.core.fastest * t < _MOST_JUMPS:
            raise ValueError(
                f"mass leaves a cell at a rate of {self.core.fastest:.1e}, too fast to follow to "
                f"t = {t:g}; trim the box where the potential is steep, or see stationary"
            )

    def progress(self) -> float:
        return min(max(self.time, self.shown) / self.end, 1.0) if self.end else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self.steps, "evaluations": self.core.passes}


class LinearPropagator(_Propagator):
    """For a fixed operator, whose exponential is exact to rounding at any step.

    A step of z jumps costs about √z, so steps double until one would take a second or so.
    """

    carried = ("density", "time", "steps", "side")

    def __init__(self, field: Field, density: Floats, t: float) -> None:
        super().__init__(field, density, t)
        self.longest = min(max((2e8 / density.size) ** 2, 2.0**12), 2.0**26)
        self.side = 0.0, density
        self._keep()

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        while self.time + self._step() <= t:
            if time.perf_counter() > deadline:
                return False
            self.density = self.core.propagate(self.density, self._step())
            self.time, self.steps = self.time + self._step(), self.steps + 1
            self._keep()
        return True

    def at(self, t: float) -> Floats:
        # A record goes on from the one before, which differs from the path by rounding alone.
        when, density = (
            self.side if self.time < self.side[0] <= t < self.end else (self.time, self.density)
        )
        self.shown, self.side = t, (t, self.core.propagate(density, t - when))
        self._keep()
        return self.side[1]

    def _step(self) -> float:
        jumps = min(2.0 ** min(12 + self.steps, 30), self.longest)
        return jumps / self.core.fastest if self.core.fastest else math.inf


class MagnusPropagator(_Propagator):
    """For an operator that changes, with time or with the density.

    It is the commutator-free method of order four of Celledoni, Marthinsen and Owren. Each factor
    is the exponential of a combination of operators that is one itself, and so keeps mass and sign.
    The last stage is a solution of order two, and its distance from the result is held under `tol`.
    """

    carried = ("density", "time", "steps", "size", "before")

    def __init__(
        self, field: Field, density: Floats, t: float, tol: float, max_step: float
    ) -> None:
        super().__init__(field, density, t)
        self.allowed, self.max_step = tol * float(density.sum()), max_step
        # The steps that a change in time may always take: a small share of the time to diffuse
        # across the box, which is about cells²/fastest.
        fastest = self.core.fastest
        brief = 2.5e-4 * max(field.grid.shape) ** 2 / fastest if fastest else math.inf
        self.size = min(4 / (fastest or 4e6), 1e-2, brief, max_step)
        self.least_wary = min(max(8 * self.size, 1e-2), brief)
        self.pulses = PulseFinder(field.energy, field.grid) if field.energy._timed else None
        self.before = 0.0, density
        self._keep()

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        while self.time < t and time.perf_counter() < deadline:
            density, error = self._step(self.time, self.density, self.size)
            # A jump in the energy is passed with a step that is too short to matter.
            if error <= self.allowed or self.size < 1e-13 * self.time:
                self.before, self.density = (self.time, self.density), density
                self.time, self.steps = self.time + self.size, self.steps + 1
            self.size *= min(max(0.85 * (self.allowed / (error + 1e-300)) ** (1 / 3), 0.2), 3)
            self.size = min(self.size, self.max_step, 1e9 / (self.core.fastest or 1))
            # At rest, nothing else would stop the steps from leaping over a change to come.
            if self.pulses:
                wary = max(_LONGEST_SHARE * self.time, self.least_wary)
                self.size = self.pulses.safe_length(
                    self.time, min(self.size, wary), wary / _SAMPLES_IN_A_STEP
                )
            self._keep()
        return self.time >= t

    def at(self, t: float) -> Floats:
        self.shown, (when, density) = t, self.before
        return self.density if t == self.time else self._step(when, density, t - when)[0]

    def _step(self, t: float, density: Floats, h: float) -> tuple[Floats, float]:
        parts: list[Part] = []

        def half_step(start: Floats, *weights: float) -> Floats:
            self.core.set([(w, *part) for w, part in zip(weights, parts, strict=True) if w])
            return self.core.propagate(start, h / 2)

        parts.append(self.field.part(density, t))
        middle = half_step(density, 1)
        parts.append(self.field.part(middle, t + h / 2))
        parts.append(
            self.field.part(half_step(density, 0, 1), t + h / 2)
            if self.field.interacts
            else parts[1]
        )
        rough = half_step(middle, -1, 0, 2)
        parts.append(self.field.part(rough, t + h))
        result = half_step(
            half_step(density, 1 / 2, 1 / 3, 1 / 3, -1 / 6), -1 / 6, 1 / 3, 1 / 3, 1 / 2
        )
        return result, float(np.abs(result - rough).sum())
