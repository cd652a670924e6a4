"""What steppers with a fixed step share: their times, their pace, and the search for a blow-up."""

import math
import time
from typing import TypeVar

from ..ranks.exchange import ALONE, Ranks
from .stepper import BlowUp, Stepper

State = TypeVar("State")

MOST_STEPS = 10**12
_MOST_AT_ONCE = 2**18  # bounds the arrays of step sizes


class StepTimes:
    """Whole steps from 0, and a shorter last one that ends at t."""

    def __init__(self, t: float, step: float) -> None:
        self.end, self.step = t, step
        exact = t / step
        if exact > MOST_STEPS:
            raise ValueError(
                f"t = {t:g} at step {step:g} takes {exact:.1e} steps, and the limit is "
                f"{MOST_STEPS:.0e}; take a larger step, on scaled data if it is not"
            )
        # A t within rounding of a whole number of steps gets no sliver of a last one.
        whole = abs(exact - round(exact)) <= min(1e-7 * exact, 1e-3)
        self.total = round(exact) if whole else math.ceil(exact)
        self.full_steps = self.total if whole else self.total - 1

    def snap(self, t: float) -> float:
        return self._time(self._steps_to(t))

    def _steps_to(self, t: float) -> int:
        below = min(int(t / self.step), self.total)
        above = min(below + 1, self.total)
        return below if t - self._time(below) < self._time(above) - t else above

    def _time(self, steps: int) -> float:
        return self.end if steps == self.total else steps * self.step

    def _share_of(self, number: int) -> float:
        """Of a whole step, for the step that ends at this count."""
        return self.end / self.step - self.full_steps if number > self.full_steps else 1.0


class FixedStepper(StepTimes, Stepper[State]):
    """Steps go to a trial state, which is committed only after a multiple of `block` of them."""

    block = 1
    least_at_once = 16  # since an attempt begins by copying the state

    def __init__(self, t: float, step: float, seconds_a_step: float, ranks: Ranks = ALONE) -> None:
        super().__init__(t, step)
        self.committed, self.reached, self.ranks = 0, 0, ranks
        self._pace(seconds_a_step)

    def advance(self, t: float, budget: float) -> bool:
        goal = min(self._steps_to(t), self.full_steps) // self.block * self.block
        if self.committed < goal:
            affordable = min(
                max(int(budget / self.seconds_a_step), self.least_at_once), _MOST_AT_ONCE
            )
            count = min(
                goal - self.committed, self._ready(), -(-affordable // self.block) * self.block
            )
            started = time.perf_counter()
            self._attempt(count)
            self._commit()
            self.committed += count
            self._pace((time.perf_counter() - started + 1e-6) / count)
        return self.committed >= goal

    def at(self, t: float) -> State:
        ahead = self._steps_to(t) - self.committed
        if ahead:
            self._ready()
            self._attempt(ahead)
        return self._state(trial=ahead > 0)

    def progress(self) -> float:
        return self.committed / max(self.total, 1)

    @property
    def time_reached(self) -> float:
        return self._time(self.reached)

    def _pace(self, seconds: float) -> None:
        """Ranks must take the same number of steps at a time."""
        self.seconds_a_step = (
            seconds if self.ranks.comm is None else float(self.ranks.sum(seconds)) / self.ranks.size
        )

    def _ready(self) -> int:
        """Prepare for the coming steps, and say how many can be taken."""
        return MOST_STEPS

    def _try(self, count: int) -> tuple[int, str | None]:
        """Take the trial state this many steps past the committed one.

        Returns `count` and None if all is well. Otherwise, with None, the state that many steps on
        is the first bad one; and with a cause, which may be empty, the place is not known.
        """
        raise NotImplementedError

    def _commit(self) -> None:
        raise NotImplementedError

    def _state(self, *, trial: bool) -> State:
        raise NotImplementedError

    def _attempt(self, count: int) -> None:
        sound, cause = self._try(count)
        if sound == count:
            self.reached = self.committed + count
            return
        good, bad = (max(sound - 1, 0), sound) if cause is None else (0, count)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._try(middle + 1)[0] > middle else (good, middle)
        self._try(good)
        self.reached = self.committed + good
        raise BlowUp(self.time_reached, self._state(trial=True), cause or "")
