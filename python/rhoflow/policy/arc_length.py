"""A stepper for a flow that may leap, which integrates over the path's length in place of time.

Under the average reward, the advantage of leaving a poor loop is the time that the policy would
stay in it, which may be e¹⁰⁰⁰. The natural flow then moves logits by hundreds in less time than a
float can resolve. Along the arc length s, with ds² = dt² + |dy|²/V², every rate is bounded.
"""

import math
from collections.abc import Callable

import numpy as np

from .._base.checks import Floats
from ..runs.ode_stepper import OdeStepper


class ArcLengthStepper(OdeStepper):
    """Follows dy/dt = slope(y) along its arc length s, and answers for times t.

    `speed` is the V in ds² = dt² + |dy|²/V². The other arguments are those of `OdeStepper`. The
    solver's own time is s, and its state is y followed by the lag V·(s − t).
    """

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

    def time_reached(self) -> float:
        return float(self.solver.t - self.solver.y[-1] / self.speed)

    def at(self, t: float) -> Floats:
        """The state at time t, found by searching the last step for the arc length at that time."""
        from scipy.optimize import brentq

        def lateness(length: float) -> float:
            return float(length - self.interpolant()(length)[-1] / self.speed - t)

        first, last = self.solver.t_old, self.solver.t
        if lateness(last) <= 0:
            return super().at(last)
        return super().at(brentq(lateness, first, last, xtol=1e-15 * (last - first)))
