"""Steppers for the Fokker–Planck equation. Each step applies exponentials of the operator."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.checks import Floats
from .fields import Field, Part
from .grid_stepper import GridStepper
from .pulses import PulseFinder

_MOST_JUMPS = 1e14
# Under an energy that changes in time, a step is at most this share of the time so far, and the
# energy is sampled this many times within such a step.
_LONGEST_SHARE, _SAMPLES_IN_A_STEP = 1 / 32, 32


class _LinearState(NamedTuple):
    density: Floats
    time: float
    steps: int
    side: tuple[float, Floats]  # the time and the density of the last record


class _MagnusState(NamedTuple):
    density: Floats
    time: float
    steps: int
    size: float  # of the next step to try
    before: tuple[float, Floats]  # the time and the density at the start of the last step


class _Propagator(GridStepper):
    method = "Fokker–Planck"
    now: _LinearState | _MagnusState

    def __init__(self, field: Field, density: Floats, t: float) -> None:
        self.field, self.end = field, t
        self.core = _core.Generator(field.grid._native)
        self.core.set([(1.0, *field.part(density, 0.0))])
        if not self.core.fastest * t < _MOST_JUMPS:
            raise ValueError(
                f"mass leaves a cell at a rate of {self.core.fastest:.1e}, too fast to follow to "
                f"t = {t:g}; trim the box where the potential is steep, or see stationary"
            )

    def state(self) -> dict[str, Any]:
        return self.now._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self.now = self.now._replace(**state)

    def progress(self) -> float:
        return min(self.now.time / self.end, 1.0) if self.end > 0 else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self.now.steps, "evaluations": self.core.passes}


class LinearPropagator(_Propagator):
    """For a fixed operator, whose exponential is exact to rounding at any step.

    A step of z jumps costs about √z, so steps double until one would take a second or so.
    """

    now: _LinearState

    def __init__(self, field: Field, density: Floats, t: float) -> None:
        super().__init__(field, density, t)
        self.longest = min(max((2e8 / density.size) ** 2, 2.0**12), 2.0**26)
        self.now = _LinearState(density, 0.0, 0, (0.0, density))

    def advance(self, t: float, seconds: float) -> bool:
        now, step = self.now, self._step()
        if now.time + step <= t:
            density = self.core.propagate(now.density, step)
            self.now = _LinearState(density, now.time + step, now.steps + 1, now.side)
        return self.now.time + self._step() > t

    def at(self, t: float) -> Floats:
        # A record goes on from the one before, which differs from the path by rounding alone.
        when, density = self.now.side
        if not self.now.time < when <= t < self.end:
            when, density = self.now.time, self.now.density
        self.now = self.now._replace(side=(t, self.core.propagate(density, t - when)))
        return self.now.side[1]

    def progress(self) -> float:
        return max(super().progress(), self.now.side[0] / self.end) if self.end > 0 else 1.0

    def _step(self) -> float:
        jumps = min(2.0 ** min(12 + self.now.steps, 30), self.longest)
        return jumps / self.core.fastest if self.core.fastest else math.inf


class MagnusPropagator(_Propagator):
    """For an operator that changes, with time or with the density.

    It is the commutator-free method of order four of Celledoni, Marthinsen and Owren. Each factor
    is the exponential of a combination of operators that is one itself, and so keeps mass and sign.
    The last stage is a solution of order two, and its distance from the result is held under `tol`.
    """

    now: _MagnusState

    def __init__(
        self, field: Field, density: Floats, t: float, tol: float, max_step: float
    ) -> None:
        super().__init__(field, density, t)
        self.allowed, self.max_step = tol * float(density.sum()), max_step
        # The steps that a change in time may always take: a small share of the time to diffuse
        # across the box, which is about cells²/fastest.
        fastest = self.core.fastest
        brief = 2.5e-4 * max(field.grid.shape) ** 2 / fastest if fastest else math.inf
        size = min(4 / (fastest or 4e6), 1e-2, brief, max_step)
        self.least_wary = min(max(8 * size, 1e-2), brief)
        self.pulses = PulseFinder(field.energy, field.grid) if field.energy._timed else None
        self.now = _MagnusState(density, 0.0, 0, size, (0.0, density))

    def advance(self, t: float, seconds: float) -> bool:
        now = self.now
        if now.time < t:
            density, error = self._step(now.time, now.density, now.size)
            # A jump in the energy is passed with a step that is too short to matter.
            if error <= self.allowed or now.size < 1e-13 * now.time:
                before = now.time, now.density
                now = _MagnusState(density, now.time + now.size, now.steps + 1, now.size, before)
            self.now = now._replace(size=self._next_size(now.time, now.size, error))
        return self.now.time >= t

    def at(self, t: float) -> Floats:
        when, density = self.now.before
        return self.now.density if t == self.now.time else self._step(when, density, t - when)[0]

    def _next_size(self, time: float, size: float, error: float) -> float:
        """The step to try from this time, after a step of this size made this error."""
        size *= min(max(0.85 * (self.allowed / (error + 1e-300)) ** (1 / 3), 0.2), 3)
        size = min(size, self.max_step, 1e9 / (self.core.fastest or 1))
        if self.pulses is None:
            return size
        # At rest, nothing else would stop the steps from leaping over a change to come.
        wary = max(_LONGEST_SHARE * time, self.least_wary)
        return self.pulses.safe_length(time, min(size, wary), wary / _SAMPLES_IN_A_STEP)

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
