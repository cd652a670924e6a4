"""The one loop that records, stops and shows progress for every dynamic."""

import time
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..run import DivergenceError, Run
from .progress import Progress
from .records import Recorder, headline, record_times

State = TypeVar("State")
State_co = TypeVar("State_co", covariant=True)

BUDGET = 0.05  # seconds in the core before Python gets a turn


class BlowUp(Exception):
    """Raised by a stepper, with its last sound state."""

    def __init__(self, time: float, state: Any, cause: str = "") -> None:
        self.time, self.state, self.cause = time, state, cause


class Finished(Exception):
    """Raised by a stepper that has nothing more to do, with its last state."""

    def __init__(self, time: float, state: Any) -> None:
        self.time, self.state = time, state


class Stepper(Protocol[State_co]):
    """Follows one path, which the times that it is asked about never change."""

    method: str

    def snap(self, t: float) -> float:
        """The nearest time at which the path has a state."""

    def advance(self, t: float, budget: float) -> bool:
        """Step for about `budget` seconds. Returns whether `at(t)` is now within reach."""

    def at(self, t: float) -> State_co:
        """The state at t, by a side computation if t lies between two committed states."""

    def state(self) -> dict[str, NDArray[Any]]:
        """The committed state, which with the settings determines the rest of the path."""

    def progress(self) -> float:
        """The share of the work that is done."""

    def stats(self) -> dict[str, Any]:
        """At least "steps" and "evaluations"."""

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        """Whether a run that ends with this finite loss has blown up all the same."""

    def advice(self) -> str:
        """What to do about a blow-up."""


class Driver(Generic[State]):
    def __init__(self, stepper: Stepper[State], recorder: Recorder[State], start: State) -> None:
        self.stepper, self.recorder = stepper, recorder
        self.time, self.state = 0.0, start

    def run(
        self,
        t: float,
        record: int | ArrayLike,
        until: Callable[[State], Any] | None,
        progress: bool | None,
    ) -> Run[State]:
        if until is not None and not callable(until):
            raise TypeError(f"until must be a function of the state, not {until!r}")
        times = dict.fromkeys(map(self.stepper.snap, record_times(record, t)))
        bar = Progress(self.stepper.method, progress)
        self.started = time.perf_counter()
        try:
            first_loss = self._first_loss(recorded=0.0 in times)
            for when in times:
                if when > 0:
                    self._record(when, self._reach(when, bar))
                if until is not None and until(self.state):
                    last_loss = headline(self.recorder.rows[-1])
                    break
            else:
                last_loss = self._last_loss(t, bar)
            if self.stepper.ran_away(first_loss, last_loss):
                raise BlowUp(
                    self.time,
                    self.state,
                    f"the {next(iter(self.recorder.series()))} grew to {last_loss:.3g}",
                )
        except Finished as end:
            if end.time > self.time:
                self._record(end.time, end.state)
        except BlowUp as blow_up:
            raise self._divergence(blow_up) from None
        except BaseException as error:  # Ctrl-C too
            if self.recorder.times:
                error.run = self._result()  # type: ignore[attr-defined]
                error.add_note(f"The run up to t = {self.time:g} is in this exception's .run")
            raise
        finally:
            bar.close()
        return self._result()

    def _first_loss(self, *, recorded: bool) -> float:
        if recorded and self.recorder.add(0.0, self.state):
            return headline(self.recorder.rows[0])
        name, loss = next(iter(self.recorder.measure(self.state).items()))
        if not np.isfinite(loss):
            raise ValueError(f"the {name} is {loss} at the start; scale the data, or use float64")
        return float(loss)

    def _last_loss(self, t: float, bar: Progress) -> float:
        if self.time == t:
            return headline(self.recorder.rows[-1])
        state = self._reach(t, bar)
        loss = headline(self.recorder.measure(state))
        if not np.isfinite(loss):
            raise BlowUp(self.time, self.state)
        self.time, self.state = t, state
        return loss

    def _reach(self, t: float, bar: Progress) -> State:
        while True:
            reached = self.stepper.advance(t, BUDGET)
            bar.update(self.stepper.progress())
            if reached:
                return self.stepper.at(t)

    def _record(self, t: float, state: State) -> None:
        if not self.recorder.add(t, state):
            raise BlowUp(self.time, self.state)
        self.time, self.state = t, state

    def _divergence(self, blow_up: BlowUp) -> DivergenceError:
        if blow_up.time > self.time:
            with np.errstate(all="ignore"):
                if self.recorder.add(blow_up.time, blow_up.state):
                    self.time, self.state = blow_up.time, blow_up.state
        cause = f" ({blow_up.cause})" if blow_up.cause else ""
        error = DivergenceError(
            f"{self.stepper.method} blew up after t = {self.time:.6g}{cause}. "
            f"{self.stepper.advice()}",
            self._result(),
        )
        error.add_note("The run so far is in this exception's .run")
        return error

    def _result(self) -> Run[State]:
        recorder, seconds = self.recorder, time.perf_counter() - self.started
        stats = {**self.stepper.stats(), "time": self.time, "seconds": seconds}
        times = np.array(recorder.times)
        return Run(
            self.stepper.method, times, recorder.series(), self.state, recorder.states, stats
        )
