"""The kernel limit as a stepper: solved at once where that can be done, or else integrated."""

import time
from typing import Any

import numpy as np

from .._checks import Floats
from ..kernels.linear_flow import LinearFlow, Path
from ..kernels.predictor import KernelPredictor
from ..kernels.rest import Rest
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
        self.start, self.clock, self.done = start, clock, 0.0
        self.path: Path | None = None
        self.flow: LinearFlow | Rest
        if start.data.loss == "square":
            self.flow = start._linear_flow(clock(t))
            residual = start._columns(start._residuals(start._moved)[0])
            self.solving = self.flow.solve(residual, end_only=end_only)
        else:
            self.flow = Rest(start)
            self.solving = self.flow.solve()

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        try:
            while self.path is None and time.perf_counter() < deadline:
                self.done = max(self.done, next(self.solving))
        except StopIteration as solved:
            self.path, self.done = solved.value, 1.0
        return self.path is not None

    def at(self, t: float) -> KernelPredictor:
        assert self.path is not None
        reading = self.clock(t)
        return self.start._at(reading, *self.path(reading))

    def progress(self) -> float:
        return self.done

    def stats(self) -> dict[str, Any]:
        flow = self.flow
        return {
            "steps": flow.steps,
            "evaluations": flow.steps,
            "route": flow.route,
            "error": flow.error,
        }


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
