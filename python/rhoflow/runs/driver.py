"""The one loop that advances, records, stops, saves and shows progress for every dynamic."""

import dataclasses
import time
from typing import Any, Generic, TypeVar

import numpy as np

from .._base.progress import Progress
from .call import Call
from .records import Measure, Recorder, Row, first_value, record_times
from .run import DivergenceError, Run, ToleranceError
from .saving.origin import with_functions_of
from .stepper import BlowUp, Finished, OutOfTolerance, Stepper

State = TypeVar("State")

SECONDS_A_TURN = 0.05  # how long a stepper may stay in the core before it returns to Python
# Rounding may put a record just after the end of the earlier run. Within this relative distance it
# counts as that end, and is not taken again.
_SAME_TIME = 1e-9


def drive(
    call: Call[State], stepper: Stepper[State], measure: Measure[State], start: State, t: float
) -> Run[State]:
    """Follow a stepper's path from time 0, or from the call's earlier run, to time t.

    Args:
        call: Its options say when to record, what to observe, when to stop and where to save.
        stepper: It follows the path.
        measure: Gives the dynamic's own series for a state and its time, the loss first.
        start: The state at time 0.
        t: The end time.

    Raises:
        DivergenceError: The stepper raised `BlowUp`, or the loss is no longer finite.
        ToleranceError: The stepper raised `OutOfTolerance`.
    """
    options = call.options

    def measure_with_errors(state: State, when: float) -> Row:
        return measure(state, when) | stepper.errors()

    recorder = Recorder(measure_with_errors, options.observe, start, keep=options.keep)
    wanted = record_times(options.record, t)
    bar = Progress(stepper.method, options.progress if call.ranks.rank == 0 else False)
    try:
        return _Driver(call, stepper, recorder, bar).run(t, wanted)
    except (DivergenceError, ToleranceError) as error:
        error.__context__ = None  # Dask would pickle the stepper's own exception with it
        raise
    finally:
        bar.close()


def state_at(stepper: Stepper[State], t: float) -> State:
    """Advance a stepper to time t, for a side computation that is neither recorded nor saved."""
    while not stepper.advance(t, SECONDS_A_TURN):
        pass
    return stepper.at(t)


class _Driver(Generic[State]):
    """The state of one call of `drive`."""

    def __init__(
        self, call: Call[State], stepper: Stepper[State], recorder: Recorder[State], bar: Progress
    ) -> None:
        self.call, self.stepper, self.recorder, self.bar = call, stepper, recorder, bar
        self.until, self.origin, self.started = call.options.until, call.origin, call.started
        # The earlier run's stats are reported until this call has advanced the stepper.
        self.earlier_stats: dict[str, Any] = {}

    def run(self, t: float, wanted: list[float]) -> Run[State]:
        """Go on to the end time t, with a record at the state nearest to each wanted time."""
        times = list(dict.fromkeys(map(self.stepper.snap, wanted)))
        self.call.begin(t)
        earlier = self.call.earlier
        if earlier is not None:
            self.stepper.restore(earlier.origin.stepper)
            self.started -= earlier.stats["seconds"]
        if self.stepper.is_causal:
            if earlier is None:
                self._measure_start(is_record=times[0] == 0)
            else:
                self._take_over_records(earlier)
            after = self.recorder.time * (1 + _SAME_TIME)
            times = [when for when in times if when > after and when >= self.origin.goal]
        self._check_memory(len(times))
        try:
            with self.call.working(self._run_so_far):
                self._follow(t, times)
        except DivergenceError:
            raise
        except OutOfTolerance as reason:
            message = f"{reason}. The run so far is in this exception's .run"
            raise ToleranceError(message, self._run_so_far()) from None
        except BaseException as error:  # Ctrl-C too
            error.run = self._run_so_far()  # type: ignore[attr-defined]
            error.add_note(f"The run up to t = {self.recorder.time:g} is in this exception's .run")
            raise
        return self._run_so_far()

    def _measure_start(self, *, is_record: bool) -> None:
        """Note the loss at time 0, which must be finite. Record it too, if 0 is a record time."""
        recorder = self.recorder
        if is_record and recorder.add(0.0, recorder.state):
            row = recorder.rows[0.0]
        else:
            row = recorder.measure(recorder.state, 0.0)
        name, loss = next(iter(row.items()))
        if not np.isfinite(loss):
            raise ValueError(f"the {name} is {loss} at the start; scale the data, or use float64")
        self.origin.first_loss = float(loss)

    def _take_over_records(self, earlier: Run[State]) -> None:
        """Begin with the earlier run's records, so that the result covers the whole path."""
        start = self.recorder.state
        self.recorder.restore(earlier, lambda state: with_functions_of(start, state))
        self.origin.goal, self.origin.first_loss = earlier.origin.goal, earlier.origin.first_loss
        self.earlier_stats = earlier.stats

    def _follow(self, t: float, times: list[float]) -> None:
        """Take the records at these times, and then go on to the end t, unless `until` stops it."""
        recorder = self.recorder
        try:
            stopped = recorder.time in recorder.rows and self._should_stop()
            for done, when in enumerate(times):
                if stopped:
                    break
                self._check_memory(len(times) - done)
                if not recorder.add(when, self._state_at(when)):
                    raise BlowUp(recorder.time, recorder.state)
                stopped = self._should_stop()
            if not stopped and recorder.time < t:
                self._check_last_loss(self._unrecorded_end(t))
            elif recorder.time in recorder.rows:
                self._check_last_loss(recorder.rows[recorder.time])
        except Finished as end:
            if end.time > recorder.time:
                recorder.add(end.time, end.state)
            self.origin.goal = end.time
        except BlowUp as blow_up:
            raise self._divergence(blow_up) from None

    def _state_at(self, t: float) -> State:
        """The one loop over a stepper's steps. Between any two, the run can be saved or stopped."""
        stepper, checkpoint = self.stepper, self.call.checkpoint
        self.origin.goal, self.earlier_stats = t, {}
        is_reached = False
        while not is_reached:
            if checkpoint is not None:
                checkpoint.save_if_due(self._run_so_far)
            is_reached = stepper.advance(t, SECONDS_A_TURN)
            self.bar.update(stepper.progress())
        return stepper.at(t)

    def _check_memory(self, ahead: int) -> None:
        """Raise if the records so far and the `ahead` still to come would not fit in memory.

        `until` may stop a run at any record. With it, there need only be room for twice the records
        so far.
        """
        made = len(self.recorder.rows)
        self.recorder.check_memory(made + (ahead if self.until is None else min(ahead, made)))

    def _should_stop(self) -> bool:
        return self.until is not None and self.call.ranks.any(bool(self.until(self.recorder.state)))

    def _unrecorded_end(self, t: float) -> Row:
        """Go on to an end that is not among the records, and return its measurements."""
        state = self._state_at(t)
        row = self.recorder.measure(state, t)
        if not np.isfinite(first_value(row)):
            raise BlowUp(self.recorder.time, self.recorder.state)
        self.recorder.time, self.recorder.state = t, state
        return row

    def _check_last_loss(self, row: Row) -> None:
        """Raise `BlowUp` if the stepper judges the last loss to have run away, though finite."""
        if self.stepper.ran_away(self.origin.first_loss, first_value(row)):
            cause = f"the {next(iter(row))} grew to {first_value(row):.3g}"
            raise BlowUp(self.recorder.time, self.recorder.state, cause)

    def _divergence(self, blow_up: BlowUp) -> DivergenceError:
        """The error for a blow-up. Its run ends with a record of the last sound state."""
        if blow_up.time > self.recorder.time:
            with np.errstate(all="ignore"):
                self.recorder.add(blow_up.time, blow_up.state)
        cause = f" ({blow_up.cause})" if blow_up.cause else ""
        message = blow_up.message or (
            f"{self.stepper.method} blew up after t = {self.recorder.time:.6g}{cause}. "
            f"{self.stepper.advice()}"
        )
        error = DivergenceError(message, self._run_so_far())
        error.add_note("The run so far is in this exception's .run")
        return error

    def _run_so_far(self) -> Run[State]:
        """A `Run` of the records taken so far, which can be saved and resumed."""
        recorder, seconds = self.recorder, time.perf_counter() - self.started
        stats = self.earlier_stats or {
            **self.stepper.stats(),
            "time": recorder.time,
            "seconds": seconds,
        }
        origin = dataclasses.replace(self.origin, stepper=self.stepper.state())
        times, states = np.array(list(recorder.rows), float), recorder.kept_states()
        return Run(
            self.stepper.method, times, recorder.series(), recorder.state, states, stats, origin
        )
