"""A function applied again and again, as a stepper that is timed in iterations."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from .stepper import Stepper

State = TypeVar("State")


class Iterations(Stepper[State]):
    """`step` maps a state, what it remembers (None at first) and the count to the next two."""

    carried = ("now", "memory", "count")

    def __init__(
        self,
        method: str,
        step: Callable[[State, Any, int], tuple[State, Any]],
        start: State,
        total: int,
        stats: dict[str, Any],
    ) -> None:
        self.method = method
        self.step = step
        self.now = start
        self.total = total
        self.count = 0
        self.more = stats
        self.memory: Any = None
        self._keep()

    def snap(self, t: float) -> float:
        return float(round(t))

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        while self.count < t and time.perf_counter() < deadline:
            self.now, self.memory = self.step(self.now, self.memory, self.count)
            self.count += 1
            self._keep()
        return self.count >= t

    def at(self, t: float) -> State:
        return self.now

    def progress(self) -> float:
        return self.count / max(self.total, 1)

    def stats(self) -> dict[str, Any]:
        return {"steps": self.count, "evaluations": self.count, **self.more}

    def advice(self) -> str:
        return "Start nearer, or scale the data."
