"""The times at which a run takes its records, and the `Recorder` that collects them."""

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

_MOST_RECORDS = 10**8
_OVERSHOOT = 1e-7  # relative; times made by arithmetic, or in float32, may pass t by this much


def log_times(t: float, count: int = DEFAULT_RECORDS, *, first: float | None = None) -> Floats:
    """Times for a dynamic's `record=` that suit a logarithmic time axis.

    Args:
        t: The last time.
        count: The number of times, with 0 and t.
        first: The first time after 0, by default t/10⁴.

    Returns:
        An array that holds 0, and then times from `first` to t that are evenly spaced in log.
    """
    t, count = check.positive("t", t), check.integer("count", count, 2)
    first = check.positive("first", t * 1e-4 if first is None else first)
    if first >= t:
        raise ValueError(f"first must be below t = {t}, not {first}")
    return np.append(0.0, np.geomspace(t, first, count - 1)[::-1])


def record_times(record: int | ArrayLike, t: float) -> list[float]:
    """The sorted times that the option `record` asks for, in a run that ends at t.

    A count gives evenly spaced times from 0 to t, or only those two if t is infinite.
    """
    if isinstance(record, (int, float, np.number)):
        count = check.integer(
            "record, as a count that includes both ends,", record, 2, _MOST_RECORDS
        )
        return [0.0, t] if math.isinf(t) else [t * (i / (count - 1)) for i in range(count)]
    times = check.floats("record", record, np.float64)
    check.finite("record", np.where(times == t, 0, times))  # t itself may be inf
    if times.ndim != 1 or len(times) == 0:
        raise ValueError(f"record must be a count or a list of times, not have shape {times.shape}")
    outside = (times < 0) | (times > t * (1 + _OVERSHOOT))
    if outside.any():
        raise ValueError(f"record must lie between 0 and t = {t}, but has {times[outside][0]}")
    return list(map(float, np.sort(np.minimum(times, t))))


def first_value(row: dict[str, Any]) -> float:
    """The first measurement in a record, which is the dynamic's loss or energy."""
    return float(next(iter(row.values())))


class Recorder(Generic[State]):
    """Collects, at each record, the dynamic's own measurements and the user's observations.

    Args:
        measure: Gives the dynamic's own measurements of a state at a time.
        observe: The user's functions of the state, by the names of their series.
        start: The state at time 0.
        keep: Whether to store the state at each record.

    Attributes:
        rows: The records, by their times.
        states: The kept states, by their times.
        time: The latest time that the run has reached for a record or for its end.
        state: The state at that time.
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
        """Take a record of the state, and return True. If an observer raises, nothing is stored.

        If the state's loss is not finite, no record is taken and the result is False.
        """
        row: dict[str, Any] = self.measure(state, time)
        if not math.isfinite(first_value(row)):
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
                # Measuring the previous state cached a packed copy of it in the core. Dropping that
                # copy halves the memory of a kept state.
                vars(self.state).pop("native", None)
        self.rows[time], self.time, self.state = row, time, state
        return True

    def check_memory(self, records: int) -> None:
        """Raise if this many records, each as large as the latest, would not fit in memory."""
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
        """Take over an earlier run's records. `revived` gives its states their functions back."""
        times = run.times.tolist()
        self.rows = {t: {name: run[name][k] for name in run} for k, t in enumerate(times)}
        self.states = dict(zip(times, map(revived, run.states), strict=False))
        self.time, self.state = run.stats["time"], revived(run.final)

    def kept_states(self) -> list[State]:
        """The state at each record, or an empty list if states are not kept."""
        return [self.states[time] for time in self.rows] if self.keep else []

    def series(self) -> dict[str, NDArray[Any]]:
        """The records as one array for each name.

        A resumed run's earlier records may lack a series that its later ones have. The series is
        then NaN at those records.
        """
        rows = self.rows.values()
        names = next(reversed(rows), ["loss"])
        return {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}

    def _checked(self, name: str, value: Any) -> NDArray[Any]:
        """A copy of an observer's value, which must be numeric and keep its first shape."""
        array = check.rectangular(f"what observer {name!r} gives", value).copy()
        if array.dtype.kind not in "biufc":
            raise TypeError(f"observer {name!r} must give a number or an array, not {value!r}")
        first = next(iter(self.rows.values()), {name: array})[name]
        if array.shape != first.shape:
            raise ValueError(f"observer {name!r} gave shape {first.shape}, and then {array.shape}")
        return array


def _own_bytes(state: Any) -> int:
    """The bytes of a state's own arrays, without any data, which all states share."""
    state = getattr(state, "net", state)  # a policy holds a network
    if isinstance(state, Particles):
        return state.theta.nbytes
    parts = getattr(state, "__dict__", {"itself": state}).values()
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
