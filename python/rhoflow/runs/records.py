"""When to record, and what."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from ..models.particles import Particles
from .options import DEFAULT_RECORDS, Observers
from .run import Run

State = TypeVar("State")
Row: TypeAlias = dict[str, Any]  # one record: a value for each series
Measure: TypeAlias = Callable[[State, float], Row]  # a dynamic's own series, of a state at a time


def log_times(t: float, count: int = DEFAULT_RECORDS, *, first: float | None = None) -> Floats:
    """`count` times for `record=`: 0, then evenly spaced in log from `first` (t/10⁴) to t."""
    t, count = check.positive("t", t), check.integer("count", count, 2)
    first = check.positive("first", t * 1e-4 if first is None else first)
    if first >= t:
        raise ValueError(f"first must be below t = {t}, not {first}")
    return np.append(0.0, np.geomspace(t, first, count - 1)[::-1])


def record_times(record: int | ArrayLike, t: float) -> list[float]:
    if isinstance(record, (int, float, np.number)):
        count = check.integer("record, as a count that includes both ends,", record, 2, 10**8)
        return [0.0, t] if math.isinf(t) else [t * (i / (count - 1)) for i in range(count)]
    times = check.floats("record", record, np.float64)
    check.finite("record", np.where(times == t, 0, times))
    if times.ndim != 1 or len(times) == 0:
        raise ValueError(f"record must be a count or a list of times, not have shape {times.shape}")
    # Times made by arithmetic, or in float32, may overshoot t by a rounding error.
    outside = (times < 0) | (times > t * (1 + 1e-7))
    if outside.any():
        raise ValueError(f"record must lie between 0 and t = {t}, but has {times[outside][0]}")
    return list(map(float, np.sort(np.minimum(times, t))))


def headline(row: dict[str, Any]) -> float:
    """A dynamic's first measurement: its loss, or its energy."""
    return float(next(iter(row.values())))


class Recorder(Generic[State]):
    """Collects, at each record, the dynamic's own measurements and the user's observations.

    Attributes:
        rows: By their times.
        time, state: The latest that the run has shown.
    """

    def __init__(
        self,
        measure: Measure[State],
        observe: Observers[State] | None,
        start: State,
        *,
        keep: bool,
    ) -> None:
        self.measure, self.observers = measure, observe or {}
        self.keep, self.time, self.state = keep, 0.0, start
        self.rows: dict[float, dict[str, Any]] = {}
        self.states: dict[float, State] = {}

    def add(self, time: float, state: State) -> bool:
        """Record the state, whole or not at all. Refuses one whose headline is not finite."""
        row: dict[str, Any] = self.measure(state, time)
        if not math.isfinite(headline(row)):
            return False
        for name, observer in self.observers.items():
            if name in row or name == "time":
                raise ValueError(
                    f"observe cannot use the name {name!r}: the run records that itself"
                )
            row[name] = self._checked(name, observer(state))
        if self.keep:
            self.states[time] = state
            if isinstance(self.state, Particles):
                # Measuring the last one left it with a packed copy in the core, as large again.
                vars(self.state).pop("native", None)
        self.rows[time], self.time, self.state = row, time, state
        return True

    def check_memory(self, records: int) -> None:
        """Refuse so many records, if they would not fit at the size of the latest."""
        if not (self.keep or self.observers):
            return
        row = self.rows.get(self.time, {})
        # An observation is held twice: in its row, and in the series.
        observed = 2 * sum(row[name].nbytes for name in self.observers if name in row)
        kept = _own_bytes(self.state) if self.keep else 0
        cause = "keep=True" if kept >= observed else "observe"
        advice = "record less often, or observe only the numbers that you need"
        check.fits_in_memory(
            f"{cause}, for {records:,} records,", records * (kept + observed), advice
        )

    def restore(self, run: Run[State], revived: Callable[[State], State]) -> None:
        times = run.times.tolist()
        self.rows = {t: {name: run[name][k] for name in run} for k, t in enumerate(times)}
        self.states = dict(zip(times, map(revived, run.states), strict=False))
        self.time, self.state = run.stats["time"], revived(run.final)

    def kept_states(self) -> list[State]:
        return [self.states[time] for time in self.rows] if self.keep else []

    def series(self) -> dict[str, NDArray[Any]]:
        """A series is NaN in the records of a run that was saved before it was recorded."""
        rows = self.rows.values()
        names = next(reversed(rows), ["loss"])
        return {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}

    def _checked(self, name: str, value: Any) -> NDArray[Any]:
        array = check.rectangular(f"what observer {name!r} gives", value).copy()
        if array.dtype.kind not in "biufc":
            raise TypeError(f"observer {name!r} must give a number or an array, not {value!r}")
        first = next(iter(self.rows.values()), {name: array})[name]
        if array.shape != first.shape:
            raise ValueError(f"observer {name!r} gave shape {first.shape}, and then {array.shape}")
        return array


def _own_bytes(state: Any) -> int:
    """The size of a state's own arrays. All states share the data that they may refer to."""
    state = getattr(state, "net", state)  # of a policy
    if isinstance(state, Particles):
        return state.theta.nbytes
    parts = getattr(state, "__dict__", {"itself": state}).values()
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
