"""The one loop that records, stops, saves and shows progress for every dynamic."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from ..progress import Progress
from ..run import DivergenceError, Run, ToleranceError
from ..saving.origin import revived
from .call import Call
from .records import DEFAULT_RECORDS, Recorder, headline, record_times
from .stepper import BlowUp, Finished, OutOfTolerance, Stepper

State = TypeVar("State")

BUDGET = 0.05  # seconds in the core before Python gets a turn


def drive(
    call: Call,
    stepper: Stepper[State],
    measure: Callable[[State], dict[str, Any]],
    start: State,
    t: float,
    record: int | ArrayLike | None = None,
) -> Run[State]:
    """Run to t, with the call's `observe`, `until`, `keep`, `progress` and by default `record`."""
    given = call.arguments

    def measure_with_errors(state: State) -> dict[str, Any]:
        return measure(state) | stepper.errors()

    keep = given.get("keep", False)
    recorder = Recorder(measure_with_errors, given.get("observe"), start, keep=keep)
    until = given.get("until")
    if until is not None:
        check.function("until", until)
    wanted = record_times(given.get("record", DEFAULT_RECORDS) if record is None else record, t)
    bar = Progress(stepper.method, given.get("progress") if call.ranks.rank == 0 else False)
    try:
        return _Driver(call, stepper, recorder, until, bar).run(t, wanted)
    finally:
        bar.close()


class _Driver(Generic[State]):
    def __init__(
        self,
        call: Call,
        stepper: Stepper[State],
        recorder: Recorder[State],
        until: Callable[[State], Any] | None,
        bar: Progress,
    ) -> None:
        self.call, self.stepper, self.recorder = call, stepper, recorder
        self.until, self.bar = until, bar
        self.origin, self.started = call.origin, call.started
        self.old_stats: dict[str, Any] = {}  # an earlier run's, until this one gets further

    def run(self, t: float, wanted: list[float]) -> Run[State]:
        times, earlier = list(dict.fromkeys(map(self.stepper.snap, wanted))), self.call.begin(t)
        if earlier is None:
            self._measure_start(recorded=times[0] == 0)
        else:
            self._restore(earlier)
        # Rounding may put a record a hair after an earlier end.
        after = self.recorder.time * (1 + 1e-9)
        times = [when for when in times if when > after and when >= self.origin.goal]
        self._check_memory(len(times))
        try:
            with self.call.following(self._result):
                self._follow(t, times)
        except DivergenceError:
            raise
        except OutOfTolerance as reason:
            message = f"{reason}. The run so far is in this exception's .run"
            raise ToleranceError(message, self._result()) from None
        except BaseException as error:  # Ctrl-C too
            error.run = self._result()  # type: ignore[attr-defined]
            error.add_note(f"The run up to t = {self.recorder.time:g} is in this exception's .run")
            raise
        return self._result()

    def _measure_start(self, *, recorded: bool) -> None:
        recorder = self.recorder
        row = (
            recorder.rows[0.0]
            if recorded and recorder.add(0.0, recorder.state)
            else recorder.measure(recorder.state)
        )
        name, loss = next(iter(row.items()))
        if not np.isfinite(loss):
            raise ValueError(f"the {name} is {loss} at the start; scale the data, or use float64")
        self.origin.first_loss = float(loss)

    def _restore(self, earlier: Run[State]) -> None:
        start, before = self.recorder.state, earlier.origin
        self.stepper.restore(before.stepper)
        self.recorder.restore(earlier, lambda state: revived(state, start))
        self.origin.goal, self.origin.first_loss = before.goal, before.first_loss
        self.started, self.old_stats = self.started - earlier.stats["seconds"], earlier.stats

    def _follow(self, t: float, times: list[float]) -> None:
        recorder = self.recorder
        try:
            stopped = recorder.time in recorder.rows and self._stops()
            for done, when in enumerate(times):
                if stopped:
                    break
                self._check_memory(len(times) - done)
                if not recorder.add(when, self._reach(when)):
                    raise BlowUp(recorder.time, recorder.state)
                stopped = self._stops()
            self._judge(
                self._unrecorded_end(t)
                if not stopped and recorder.time < t
                else recorder.rows.get(recorder.time)
            )
        except Finished as end:
            if end.time > recorder.time:
                recorder.add(end.time, end.state)
            self.origin.goal = end.time
        except BlowUp as blow_up:
            raise self._divergence(blow_up) from None

    def _check_memory(self, ahead: int) -> None:
        """`until` may stop a run at any record, so then it only needs room for as many again."""
        made = len(self.recorder.rows)
        self.recorder.check_memory(made + (ahead if self.until is None else min(ahead, made)))

    def _stops(self) -> bool:
        return self.until is not None and self.call.ranks.any(bool(self.until(self.recorder.state)))

    def _unrecorded_end(self, t: float) -> dict[str, Any]:
        state = self._reach(t)
        row = self.recorder.measure(state)
        if not np.isfinite(headline(row)):
            raise BlowUp(self.recorder.time, self.recorder.state)
        self.recorder.time, self.recorder.state = t, state
        return row

    def _judge(self, row: dict[str, Any] | None) -> None:
        if row and self.stepper.ran_away(self.origin.first_loss, headline(row)):
            cause = f"the {next(iter(row))} grew to {headline(row):.3g}"
            raise BlowUp(self.recorder.time, self.recorder.state, cause)

    def _reach(self, t: float) -> State:
        self.origin.goal, self.old_stats = t, {}
        while True:
            if self.call.checkpoint:
                self.call.checkpoint.offer(self._result)
            reached = self.stepper.advance(t, BUDGET)
            self.bar.update(self.stepper.progress())
            if reached:
                return self.stepper.at(t)

    def _divergence(self, blow_up: BlowUp) -> DivergenceError:
        if blow_up.time > self.recorder.time:
            with np.errstate(all="ignore"):
                self.recorder.add(blow_up.time, blow_up.state)
        cause = f" ({blow_up.cause})" if blow_up.cause else ""
        message = blow_up.message or (
            f"{self.stepper.method} blew up after t = {self.recorder.time:.6g}{cause}. "
            f"{self.stepper.advice()}"
        )
        error = DivergenceError(message, self._result())
        error.add_note("The run so far is in this exception's .run")
        return error

    def _result(self) -> Run[State]:
        recorder, seconds = self.recorder, time.perf_counter() - self.started
        stats = self.old_stats or {
            **self.stepper.stats(),
            "time": recorder.time,
            "seconds": seconds,
        }
        origin = dataclasses.replace(self.origin, stepper=self.stepper.state())
        times, states = np.array(list(recorder.rows), float), recorder.kept()
        return Run(
            self.stepper.method, times, recorder.series(), recorder.state, states, stats, origin
        )
