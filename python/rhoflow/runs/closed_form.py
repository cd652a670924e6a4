"""The base of steppers that solve for the whole path at once, and then give it at any time."""

from collections.abc import Generator
from typing import Any, Generic, TypeVar

from .stepper import Stepper

State = TypeVar("State")
Solution = TypeVar("Solution")


class ClosedFormStepper(Stepper[State], Generic[State, Solution]):
    """Solves for the whole path in `advance`. A subclass's `at` then evaluates the `solution`.

    It saves no state, so a resumed run solves again.

    Args:
        solve: A generator that does the work in small pieces, so that a run can show progress and
            be stopped. It yields the share of the work that is done, and returns the `solution`.
    """

    solution: Solution

    def __init__(self, solve: Generator[float, None, Solution]) -> None:
        self._solve, self._share_done, self.is_solved = solve, 0.0, False

    def advance(self, t: float, seconds: float) -> bool:
        if not self.is_solved:
            try:
                self._share_done = max(self._share_done, next(self._solve))
            except StopIteration as end:
                self.solution, self._share_done, self.is_solved = end.value, 1.0, True
        return self.is_solved

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """The closed form needs nothing from an earlier run, whichever route that took."""

    def progress(self) -> float:
        return self._share_done
