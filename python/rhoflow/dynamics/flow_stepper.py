"""The core's adaptive stepper, on the user's clock."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._native import sized
from ..network import Network
from ..objectives import Objective
from .flow_settings import FlowSettings
from .stepper import BlowUp, Stepper

State = TypeVar("State")


class FlowStepper(Stepper[State]):
    def __init__(
        self,
        method: str,
        settings: FlowSettings,
        objective: Objective,
        view: Callable[[Network, float], State],
    ) -> None:
        net, t, tol, motion, clock, birth_death = settings
        self.method, self.net, self.clock, self.view = method, net, clock, view
        self.reading = clock if clock.schedule.function is None else lru_cache(maxsize=1)(clock)
        self.end, self.masses_change = clock(t), birth_death > 0
        # A second-order method's global error goes as its local one to the power 2/3, and the
        # fourth order's as its estimate. The factors were set by measurement, between steps too.
        kinked = any(motion.rates[1:]) and net.activation.kinked
        sliding, least = kinked and objective.sliding, 1e-7 if net.dtype.itemsize == 4 else 1e-15
        blur = tol * min(1.0, float(np.abs(net.w).max())) if kinked and not sliding else 0.0
        self.core: _core._Flow = sized("Flow", net.dtype.itemsize)(
            net._cloud,
            objective.source(net, blur),
            motion.native(),
            birth_death,
            objective.scale,
            travel=1.1 * tol if kinked else 0.0,
            second=max(0.1 * tol if sliding else tol**1.5, least),
            fourth=0.0 if sliding else max(0.08 * tol, least),
        )

    def advance(self, t: float, budget: float) -> bool:
        goal = self.reading(t)
        if not self.net._apply(lambda sigma: self.core.advance(sigma, goal, budget)):
            raise BlowUp(self.clock.time_of(self.core.time, t), self._network(self.core.time))
        return self.core.time >= goal

    def at(self, t: float) -> State:
        return self._network(self.reading(t))

    def state(self) -> dict[str, Any]:
        return self.core.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.net._apply(lambda sigma: self.core.restore(sigma, state))

    def progress(self) -> float:
        return min(self.core.time / self.end, 1.0) if self.end else 1.0

    def stats(self) -> dict[str, Any]:
        numbers = self.core.numbers()
        return {name: numbers[name] for name in ("steps", "evaluations", "rejections")}

    def advice(self) -> str:
        return "The flow itself grows without bound; weight_decay or sphere=True may hold it."

    def _network(self, reading: float) -> State:
        theta, mass = self.core.at(reading)
        return self.view(self.net._moved_to(theta, mass if self.masses_change else None), reading)
