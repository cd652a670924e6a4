"""What steppers with a fixed step share: their times, their pace, and the search for a blow-up."""

import math
import time
from abc import abstractmethod
from typing import NamedTuple, TypeVar

from .ranks.exchange import ALONE, Ranks
from .stepper import BlowUp, Stepper

State = TypeVar("State")

MOST_STEPS = 10**12
_MOST_AT_ONCE = 2**18  # steps in one attempt, which bounds the length of an array of step sizes
# t/step counts as a whole number within this relative error, and this share of a step.
_RELATIVE_ROUNDING, _MOST_ROUNDING = 1e-7, 1e-3
_TIMER_FLOOR = 1e-6  # seconds added to a timing, so that the pace is never 0


class StepTimes:
    """The times of a run's steps: whole steps from 0, and a shorter last one that ends at t.

    Attributes:
        end: The end time t.
        step: The length of a whole step.
        total: The number of steps, with the shorter one.
        full_steps: The number of whole steps.
    """

    def __init__(self, t: float, step: float) -> None:
        self.end, self.step = t, step
        exact = t / step
        if exact > MOST_STEPS:
            raise ValueError(
                f"t = {t:g} at step {step:g} takes {exact:.1e} steps, and the limit is "
                f"{MOST_STEPS:.0e}; take a larger step, and scale the data if it is not scaled"
            )
        # If t is a whole number of steps up to rounding, no tiny last step is added.
        if abs(exact - round(exact)) <= min(_RELATIVE_ROUNDING * exact, _MOST_ROUNDING):
            self.total = self.full_steps = round(exact)
        else:
            self.total = math.ceil(exact)
            self.full_steps = self.total - 1

    def snap(self, t: float) -> float:
        """The end of a step that is nearest to t."""
        return self.time_after(self.steps_to(t))

    def steps_to(self, t: float) -> int:
        """The number of steps that end nearest to t."""
        below = min(int(t / self.step), self.total)
        above = min(below + 1, self.total)
        return below if t - self.time_after(below) < self.time_after(above) - t else above

    def time_after(self, steps: int) -> float:
        """The time after this many steps."""
        return self.end if steps == self.total else steps * self.step

    def share_of_step(self, number: int) -> float:
        """The length of the step with this number, from 1, as a share of a whole step."""
        return self.end / self.step - self.full_steps if number > self.full_steps else 1.0


class Attempt(NamedTuple):
    """How an attempt at some steps ended.

    Attributes:
        steps: How many were taken. If that is not all, the state after these is the first bad one.
        cause: None if `steps` locates any failure. A string means that some step failed, though
            `steps` does not say which. It is the reason for the message, and may be empty.
    """

    steps: int
    cause: str | None = None


class FixedStepper(StepTimes, Stepper[State]):
    """Takes steps on a trial state, and commits it only after a multiple of `block` of them.

    So a record within a block, or the shorter last step, leaves the path as it is. A subclass gives
    `attempt`, `commit` and `current`.

    Args:
        t: The end time.
        step: The length of a step.
        seconds_a_step: A first guess at how long a step takes.
        ranks: The MPI ranks that step together.

    Attributes:
        committed: The number of steps up to the committed state.
        reached: The number of steps up to the trial state.
        block: The number of steps that the subclass takes as one piece of work.
        least_at_once: The fewest steps worth an attempt, which begins by copying the state.
    """

    block = 1
    least_at_once = 16

    def __init__(self, t: float, step: float, seconds_a_step: float, ranks: Ranks = ALONE) -> None:
        super().__init__(t, step)
        self.committed, self.reached, self.ranks = 0, 0, ranks
        self._set_pace(seconds_a_step)

    @abstractmethod
    def attempt(self, count: int) -> Attempt:
        """Make the trial state the one that lies `count` steps past the committed state."""

    @abstractmethod
    def commit(self) -> None:
        """Make the trial state the committed one."""

    @abstractmethod
    def current(self, *, trial: bool) -> State:
        """The trial state or the committed state, as the user sees it."""

    def prepare_steps(self) -> int:
        """Get ready for the steps after the committed state, and return how many can be taken."""
        return MOST_STEPS

    def advance(self, t: float, seconds: float) -> bool:
        goal = min(self.steps_to(t), self.full_steps) // self.block * self.block
        if self.committed < goal:
            affordable = max(int(seconds / self._seconds_a_step), self.least_at_once)
            blocks = math.ceil(min(affordable, _MOST_AT_ONCE) / self.block)
            count = min(goal - self.committed, self.prepare_steps(), blocks * self.block)
            started = time.perf_counter()
            self._take(count)
            self.commit()
            self.committed += count
            self._set_pace((time.perf_counter() - started + _TIMER_FLOOR) / count)
        return self.committed >= goal

    def at(self, t: float) -> State:
        ahead = self.steps_to(t) - self.committed
        if ahead > 0:
            self.prepare_steps()
            self._take(ahead)
        return self.current(trial=ahead > 0)

    def progress(self) -> float:
        return self.committed / max(self.total, 1)

    def _set_pace(self, seconds: float) -> None:
        """Note the seconds that a step takes.

        Ranks use the mean of their paces, since all must attempt the same number of steps.
        """
        if self.ranks.comm is not None:
            seconds = float(self.ranks.sum(seconds)) / self.ranks.size
        self._seconds_a_step = seconds

    def _take(self, count: int) -> None:
        """Attempt these steps. If they fail, raise `BlowUp` with the last sound state."""
        taken, cause = self.attempt(count)
        if taken == count:
            self.reached = self.committed + count
            return
        good, bad = (max(taken - 1, 0), taken) if cause is None else (0, count)
        while bad - good > 1:  # a state is sound if a step can be taken from it
            middle = (good + bad) // 2
            if self.attempt(middle + 1).steps > middle:
                good = middle
            else:
                bad = middle
        self.attempt(good)
        self.reached = self.committed + good
        raise BlowUp(self.time_after(self.reached), self.current(trial=True), cause or "")
