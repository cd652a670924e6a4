"""Steppers for the Fokker–Planck equation. Each step applies exponentials of the operator."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.checks import Floats
from .grid_stepper import GridStepper
from .gridded_energy import Coefficients, GriddedEnergy
from .pulses import PulseFinder

# The unit of work is the jump: a time multiplied by the fastest rate at which mass leaves a cell.
_MOST_JUMPS = 1e14  # in a whole run
_MOST_MAGNUS_JUMPS = 1e9  # in one step with a changing operator
_LEAST_DOUBLINGS, _MOST_DOUBLINGS = 12, 26  # a fixed operator's steps have 2¹² to 2²⁶ jumps
_CELLS_A_SECOND = 2e8  # about how many cells the core updates in a second
# The step controller aims a little under the tolerance, and changes a step by a bounded factor.
_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.85, 0.2, 3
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
    size: float  # the length of the next step to try
    before: tuple[float, Floats]  # the time and the density at the start of the last step


class _Propagator(GridStepper):
    """What the two steppers share. `now` is their whole state, and is replaced all at once."""

    method = "Fokker–Planck"
    now: _LinearState | _MagnusState

    def __init__(self, gridded: GriddedEnergy, density: Floats, t: float) -> None:
        self.gridded, self.end = gridded, t
        self.native = _core.Generator(gridded.grid._native)
        self.native.set([(1.0, *gridded.coefficients(density, 0.0))])
        if not self.native.fastest * t < _MOST_JUMPS:
            raise ValueError(
                f"mass leaves a cell at a rate of {self.native.fastest:.1e}, too fast to follow to "
                f"t = {t:g}; trim the box where the potential is steep, or see stationary"
            )

    def state(self) -> dict[str, Any]:
        return self.now._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self.now = self.now._replace(**state)

    def progress(self) -> float:
        return min(self.now.time / self.end, 1.0) if self.end > 0 else 1.0

    def stats(self) -> dict[str, Any]:
        return {"steps": self.now.steps, "evaluations": self.native.passes}


class LinearPropagator(_Propagator):
    """The stepper for a fixed operator, whose exponential is exact to rounding at any step.

    A step of z jumps costs about √z passes over the grid, so long steps are cheaper. They double
    until one would take a second or so.
    """

    now: _LinearState

    def __init__(self, gridded: GriddedEnergy, density: Floats, t: float) -> None:
        super().__init__(gridded, density, t)
        in_a_second = (_CELLS_A_SECOND / density.size) ** 2
        self.most_jumps = min(max(in_a_second, 2.0**_LEAST_DOUBLINGS), 2.0**_MOST_DOUBLINGS)
        self.now = _LinearState(density, 0.0, 0, (0.0, density))

    def advance(self, t: float, seconds: float) -> bool:
        now, step = self.now, self._step_length()
        if now.time + step <= t:
            density = self.native.propagate(now.density, step)
            self.now = _LinearState(density, now.time + step, now.steps + 1, now.side)
        return self.now.time + self._step_length() > t

    def at(self, t: float) -> Floats:
        # A record goes on from the one before, which differs from the path by rounding alone.
        when, density = self.now.side
        if not self.now.time < when <= t < self.end:
            when, density = self.now.time, self.now.density
        self.now = self.now._replace(side=(t, self.native.propagate(density, t - when)))
        return self.now.side[1]

    def progress(self) -> float:
        return max(super().progress(), self.now.side[0] / self.end) if self.end > 0 else 1.0

    def _step_length(self) -> float:
        jumps = min(2.0 ** min(_LEAST_DOUBLINGS + self.now.steps, _MOST_DOUBLINGS), self.most_jumps)
        return jumps / self.native.fastest if self.native.fastest else math.inf


class MagnusPropagator(_Propagator):
    """The stepper for an operator that changes, with time or with the density.

    It is the commutator-free method of order four of Celledoni, Marthinsen and Owren. Each factor
    is the exponential of a combination of Fokker–Planck operators that is such an operator itself,
    and so keeps mass and sign. The last stage is a solution of order two, and its distance from the
    result is held under `tol`.
    """

    now: _MagnusState

    def __init__(
        self, gridded: GriddedEnergy, density: Floats, t: float, tol: float, max_step: float
    ) -> None:
        super().__init__(gridded, density, t)
        self.allowed, self.max_step = tol * float(density.sum()), max_step
        # The first step is four jumps at most, and a small share of the time to diffuse across the
        # box, which is about cells²/fastest.
        fastest = self.native.fastest
        brief = 2.5e-4 * max(gridded.grid.shape) ** 2 / fastest if fastest else math.inf
        size = min(4 / (fastest or 4e6), 1e-2, brief, max_step)
        # Early on, a share of the time so far would be too tight a cap on the steps.
        self.least_cap = min(max(8 * size, 1e-2), brief)
        self.pulses = PulseFinder(gridded.energy, gridded.grid) if gridded.energy._timed else None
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
        """Return the step to try from this time, after a step of this size made this error."""
        factor = _SAFETY * (self.allowed / (error + 1e-300)) ** (1 / 3)
        size *= min(max(factor, _MOST_SHRINKING), _MOST_GROWTH)
        size = min(size, self.max_step, _MOST_MAGNUS_JUMPS / (self.native.fastest or 1))
        if self.pulses is None:
            return size
        # A density at rest makes no error, so without a cap its steps could leap over a change.
        cap = max(_LONGEST_SHARE * time, self.least_cap)
        return self.pulses.safe_length(time, min(size, cap), cap / _SAMPLES_IN_A_STEP)

    def _step(self, t: float, density: Floats, h: float) -> tuple[Floats, float]:
        """Return the density after a step of length h from time t, and its estimated error."""
        stages: list[Coefficients] = []

        def half_step(start: Floats, *weights: float) -> Floats:
            """Apply exp(h/2 · Σ weightₖ Aₖ), where Aₖ is the operator at stage k."""
            self.native.set([(w, *stage) for w, stage in zip(weights, stages, strict=True) if w])
            return self.native.propagate(start, h / 2)

        stages.append(self.gridded.coefficients(density, t))
        middle = half_step(density, 1)
        stages.append(self.gridded.coefficients(middle, t + h / 2))
        if self.gridded.interacts:
            stages.append(self.gridded.coefficients(half_step(density, 0, 1), t + h / 2))
        else:  # the operator depends on the time alone
            stages.append(stages[1])
        second_order = half_step(middle, -1, 0, 2)
        stages.append(self.gridded.coefficients(second_order, t + h))
        result = half_step(
            half_step(density, 1 / 2, 1 / 3, 1 / 3, -1 / 6), -1 / 6, 1 / 3, 1 / 3, 1 / 2
        )
        return result, float(np.abs(result - second_order).sum())
