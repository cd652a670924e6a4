"""A flow that may leap, followed by the length of its path in place of its time.

Under the average reward, the advantage of leaving a poor loop is the time that the policy would
stay in it, which may be e¹⁰⁰⁰. The natural flow then moves logits by hundreds in less time than a
float can resolve. Along the arc length s, with ds² = dt² + |dy|²/V², every rate is bounded.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from .._checks import Floats
from ..dynamics.ode import OdeStepper


class ArcLengthStepper(OdeStepper):
    """dy/dt = slope(y), with `speed` for V. The solver's state is y and then the lag V (s − t)."""

    def __init__(
        self,
        method: str,
        slope: Callable[[Floats], Floats],
        start: Floats,
        t: float,
        tol: float,
        advice: str,
        view: Callable[[Floats], Floats],
        speed: float,
    ) -> None:
        def along_arc(state: Floats) -> Floats:
            velocity = slope(state[:-1].reshape(start.shape)).ravel()
            time_rate = speed / math.hypot(speed, *velocity)
            return np.append(time_rate * velocity, speed * (1 - time_rate))

        def shown(state: Floats) -> Floats:
            return view(state[:-1].reshape(start.shape))

        self.speed = speed
        super().__init__(method, along_arc, np.append(start, 0.0), t, tol, advice, shown)

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        while self._time_reached() < t and time.perf_counter() < deadline:
            super().advance(math.nextafter(self.solver.t, math.inf), math.inf)  # one step
        return self._time_reached() >= t

    def at(self, t: float) -> Floats:
        from scipy.optimize import brentq

        def lateness(length: float) -> float:
            return float(length - self.between(length)[-1] / self.speed - t)

        first, last = self.solver.t_old, self.solver.t
        at_last = super().at(last)  # this makes the step's interpolant
        if lateness(last) <= 0:
            return at_last
        return super().at(brentq(lateness, first, last, xtol=1e-15 * (last - first)))

    def progress(self) -> float:
        return min(self._time_reached() / self.end, 1.0) if self.end else 1.0

    def _time_reached(self) -> float:
        return float(self.solver.t - self.solver.y[-1] / self.speed)
