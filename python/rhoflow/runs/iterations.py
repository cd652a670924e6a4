"""A function that is applied again and again, as a stepper whose time counts the iterations."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from .stepper import Stepper

State = TypeVar("State")


class _Iterate(NamedTuple, Generic[State]):
    """The state and the memory after `count` iterations. The fields' names are stored keys."""

    now: State
    memory: Any
    count: int  # type: ignore[assignment]  # the stored name hides tuple.count


class Iterations(Stepper[State]):
    """Follows (state, memory) ← step(state, memory, count), where the memory is None at first.

    Args:
        method: The dynamic's name.
        step: One iteration. `count` is the number of those before it.
        start: The first state.
        total: The number of iterations in the whole run.
        stats: Further entries for `run.stats`.
    """

    def __init__(
        self,
        method: str,
        step: Callable[[State, Any, int], tuple[State, Any]],
        start: State,
        total: int,
        stats: dict[str, Any],
    ) -> None:
        self.method, self._step, self._total, self._stats = method, step, total, stats
        self._committed = _Iterate(start, None, 0)

    @property
    def memory(self) -> Any:
        """What the last iteration returned beside its state."""
        return self._committed.memory

    def snap(self, t: float) -> float:
        return float(round(t))

    def advance(self, t: float, seconds: float) -> bool:
        now, memory, count = self._committed
        if count < t:
            self._committed = _Iterate(*self._step(now, memory, count), count + 1)
        return self._committed.count >= t

    def at(self, t: float) -> State:
        return self._committed.now

    def state(self) -> dict[str, Any]:
        return self._committed._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self._committed = _Iterate(**state)

    def progress(self) -> float:
        return self._committed.count / max(self._total, 1)

    def stats(self) -> dict[str, Any]:
        count = self._committed.count
        return {"steps": count, "evaluations": count, **self._stats}

    def advice(self) -> str:
        return "Start nearer, or scale the data."
