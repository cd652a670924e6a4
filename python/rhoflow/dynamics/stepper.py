"""What the driver asks of a dynamic."""

from typing import Any, Generic, TypeVar

State = TypeVar("State")


class BlowUp(Exception):
    """Raised by a stepper, with its last sound state. `message` replaces the usual one."""

    def __init__(self, time: float, state: Any, cause: str = "", *, message: str = "") -> None:
        self.time, self.state, self.cause, self.message = time, state, cause, message


class OutOfTolerance(Exception):
    """Raised by a stepper that cannot give a state within its tolerance. Its text says why."""


class Finished(Exception):
    """Raised by a stepper that has nothing more to do, with its last state."""

    def __init__(self, time: float, state: Any) -> None:
        self.time, self.state = time, state


class Stepper(Generic[State]):
    """Follows one path, which the times that it is asked about never change.

    Ctrl-C can strike between any two lines, and `state` must be whole even then. So a stepper
    either reads it from the core, or lists the attributes in `carried` and calls `_keep` whenever
    they agree with each other.
    """

    method: str
    carried: tuple[str, ...] = ()

    def snap(self, t: float) -> float:
        """The nearest time at which the path has a state."""
        return t

    def advance(self, t: float, budget: float) -> bool:
        """Step for about `budget` seconds. Returns whether `at(t)` is now within reach."""
        raise NotImplementedError

    def at(self, t: float) -> State:
        """The state at t, by a side computation if t lies between two committed states."""
        raise NotImplementedError

    def errors(self) -> dict[str, float]:
        """Series to record about the state that `at` last gave, or before that about the start."""
        return {}

    def state(self) -> dict[str, Any]:
        """What is committed, which with the settings determines the rest of the path."""
        return self.kept if self.carried else {}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.carried:
            setattr(self, name, state[name])
        self._keep()

    def progress(self) -> float:
        """The share of the work that is done."""
        raise NotImplementedError

    def stats(self) -> dict[str, Any]:
        """At least "steps" and "evaluations"."""
        raise NotImplementedError

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        """Whether a run that ends with this finite loss has blown up all the same."""
        return False

    def advice(self) -> str:
        """What to do about a blow-up."""
        return "Scale the data."

    def _keep(self) -> None:
        self.kept = {name: getattr(self, name) for name in self.carried}
