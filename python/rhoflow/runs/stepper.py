"""The interface of a stepper: the object that follows a dynamic's path for the driver."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

State = TypeVar("State")


class BlowUp(Exception):
    """Raised by a stepper whose path has blown up. The driver makes a `DivergenceError` of it.

    Args:
        time: When the last sound state was reached.
        state: That state.
        cause: A clause for the message, if the stepper knows what went wrong.
        message: A whole message, in place of the usual one.
    """

    def __init__(self, time: float, state: Any, cause: str = "", *, message: str = "") -> None:
        self.time, self.state, self.cause, self.message = time, state, cause, message


class OutOfTolerance(Exception):
    """Raised by a stepper that cannot give a state within its tolerance. Its text says why."""


class Finished(Exception):
    """Raised by a stepper that has nothing more to do, with the time and the state of its end."""

    def __init__(self, time: float, state: Any) -> None:
        self.time, self.state = time, state


class Stepper(ABC, Generic[State]):
    """Follows one path of states. The times that it is asked about never change that path.

    For each record the driver calls `advance` until that returns True, and then `at`. A stepper
    neither loops against the clock, nor records, saves or shows progress.

    Attributes:
        method: The dynamic's name, for `run.method` and for messages.
        is_causal: Whether the state at a time is independent of the later records and the end. If
            it is not, the start too comes from `at`, and a resumed run takes all its records anew.
    """

    method: str
    is_causal: ClassVar[bool] = True

    @abstractmethod
    def advance(self, t: float, seconds: float) -> bool:
        """Do a little of the work that is needed for the state at time t, if any is.

        Args:
            t: The time of the next record, which `snap` has given.
            seconds: A stepper whose steps run in the core takes about this long's worth of them.
                One whose steps run in Python takes a single step.

        Returns:
            Whether `at(t)` can now be called.
        """

    @abstractmethod
    def at(self, t: float) -> State:
        """The state at time t. Between two steps it is a side computation, which is not kept."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The arrays and numbers that, with the call's arguments, determine the rest of the path.

        Its keys are declared in `_base/stored/names.py`. Ctrl-C can strike between any two lines,
        and the result must be consistent even then. So a stepper commits a step all at once: by one
        assignment of a tuple, or by one call into the core.
        """

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave, in a new stepper that was made for the same arguments."""

    @abstractmethod
    def progress(self) -> float:
        """The share of the whole run's work that is done, from 0 to 1."""

    @abstractmethod
    def stats(self) -> dict[str, Any]:
        """The entries of `run.stats`, among which are "steps" and "evaluations"."""

    def snap(self, t: float) -> float:
        """The time nearest to t at which the path has a state."""
        return t

    def errors(self) -> dict[str, float]:
        """Error estimates to record for the state that `at` last gave, or else for the start."""
        return {}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        """Whether a run whose loss went from the one to the other has blown up, though finite."""
        return False

    def advice(self) -> str:
        """A sentence that tells the user what to do about a blow-up."""
        return "Scale the data."
