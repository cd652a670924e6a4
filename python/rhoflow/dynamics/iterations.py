"""A function applied again and again, as a stepper that is timed in iterations."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

State = TypeVar("State")


class Iterations(Generic[State]):
    """`step` maps a state and the count so far to the next state."""

    def __init__(
        self,
        method: str,
        step: Callable[[State, int], State],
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

    def snap(self, t: float) -> float:
        return float(round(t))

    def advance(self, t: float, budget: float) -> bool:
        deadline = time.perf_counter() + budget
        while self.count < t and time.perf_counter() < deadline:
            self.now = self.step(self.now, self.count)
            self.count += 1
        return self.count >= t

    def at(self, t: float) -> State:
        return self.now

    def state(self) -> dict[str, NDArray[Any]]:
        return {}

    def progress(self) -> float:
        return self.count / max(self.total, 1)

    def stats(self) -> dict[str, Any]:
        return {"steps": self.count, "evaluations": self.count, **self.more}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        return False

    def advice(self) -> str:
        return "Start nearer, or scale the data."
