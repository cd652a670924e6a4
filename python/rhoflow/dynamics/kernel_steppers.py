"""The kernel limit as a stepper: solved at once where that can be done, or else integrated."""

from typing import Any

import numpy as np

from .._checks import Floats
from ..kernels.predictor import KernelPredictor
from ..kernels.routes import route_for
from ..kernels.solving import Solving
from ..network import Network
from ..objectives import Objective
from .clock import Clock
from .flow_settings import FlowSettings
from .flow_stepper import FlowStepper
from .motion import Motion
from .stepper import Stepper

METHOD = "kernel limit"


class SolvedStepper(Stepper[KernelPredictor]):
    """All its work is in one solution, which then gives the state at any time."""

    method = METHOD

    def __init__(self, start: KernelPredictor, t: float, clock: Clock, *, end_only: bool) -> None:
        self.clock, self.reading = clock, 0.0
        self.route = route_for(start, clock(t), end_only=end_only)
        self.solving = Solving(self.route.solve())

    def advance(self, t: float, budget: float) -> bool:
        return self.solving.advance(budget)

    def at(self, t: float) -> KernelPredictor:
        self.reading = self.clock(t)
        return self.route.at(self.reading)

    def errors(self) -> dict[str, float]:
        """For the state that `at` last gave, or for the start: its error, in the units of tol."""
        return {"prediction_error": self.route.error_at(self.reading) if self.reading else 0.0}

    def progress(self) -> float:
        return self.solving.share

    def stats(self) -> dict[str, Any]:
        stats = self.route.stats()
        return {"steps": stats["steps"], "evaluations": stats["steps"], **stats}


class _Linearised(Objective):
    """Each training row is a particle, with f − f₀ for its a and nβ for its w.

    Then ∂a = Hu/n and ∂w = u, the ridge is a weight decay, and the predictions come for free.
    """

    def __init__(self, start: KernelPredictor) -> None:
        self.start = start
        self.product = start._kernel.repeated_product(start._X, start._X, uses=1000)

    def velocity(self, net: Network) -> Floats:
        u = self.start._residuals(net.a)[0]
        return np.hstack([self.start._times(self.product, u) / len(u), u])

    def features(self, net: Network) -> Floats:
        return net.a


def integrated(start: KernelPredictor, t: float, clock: Clock) -> FlowStepper[KernelPredictor]:
    def view(rows: Network, reading: float) -> KernelPredictor:
        return start._at(reading, rows.w / rows.width, rows.a.copy())

    rows = Network(start._moved, start.coefficients, activation="linear")
    motion = Motion.of(rows, {"weight_decay": start.ridge})
    settings = FlowSettings(rows, t, start.tol, motion, clock)
    return FlowStepper(METHOD, settings, _Linearised(start), view)
