"""A long computation, done a little at a time so that a run can show progress and be stopped."""

import time
from collections.abc import Generator
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Solving(Generic[Result]):
    """Drives a generator that yields the share of its work that is done, and returns `result`."""

    result: Result

    def __init__(self, work: Generator[float, None, Result]) -> None:
        self.work, self.share, self.finished = work, 0.0, False

    def advance(self, budget: float) -> bool:
        """Work for about `budget` seconds. Returns whether the result is there."""
        deadline = time.perf_counter() + budget
        try:
            while not self.finished and time.perf_counter() < deadline:
                self.share = max(self.share, next(self.work))
        except StopIteration as end:
            self.result, self.share, self.finished = end.value, 1.0, True
        return self.finished
