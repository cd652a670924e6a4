"""Users' functions of time: schedules and temperatures."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import checks as check
from .checks import Floats

OfTime: TypeAlias = float | Callable[[Any], Any]

# An argument with one of these names does not stand for the time.
POSITIONS = {"x", "y", "z", "r", "q", "xs", "pos", "position", "point", "points", "state", "theta"}
_COUNTS = {"step", "steps", "epoch", "epochs", "iteration", "iter"}
_LIBRARIES = (
    "numpy",
    "scipy",
    "jax",
    "jaxlib",
    "torch",
    "math",
    "builtins",
)  # they call anything x


def arguments_of(function: Any) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def _refuse_other_variable(name: str, function: Any) -> None:
    """A temperature could be a function of position, and any schedule of the step's number."""
    source = function.func if isinstance(function, functools.partial) else function
    arguments = arguments_of(function)
    if not arguments or str(getattr(source, "__module__", "")).partition(".")[0] in _LIBRARIES:
        return
    variable = arguments[0].name
    if variable.lower() in _COUNTS:
        meaning = "the number of a step, which is t/step"
    elif variable.lower() in POSITIONS and name == "temperature":
        meaning = "a position"
    else:
        return
    raise TypeError(
        f"{name} must be a function of the time, but its argument {variable!r} names {meaning}; if "
        "it does stand for the time, call it t"
    )


class TimeFunction:
    """A number or a function of t, finite and not negative, read at many times at once."""

    def __init__(self, name: str, given: OfTime) -> None:
        if callable(given):
            _refuse_other_variable(name, given)
        self.name = name
        self.function = given if callable(given) else None
        self.constant = None if callable(given) else check.non_negative(name, given)
        self.takes_arrays = self.function is not None and self._takes_arrays(self.function)

    def __call__(self, times: Floats) -> Floats:
        if self.function is None:
            return np.full(len(times), self.constant)
        with np.errstate(all="ignore"):
            if self.takes_arrays:
                given = np.broadcast_to(self.function(times.copy()), times.shape)
            else:
                given = np.array([self.function(t) for t in times])
        values = check.floats(f"what {self.name} gives", given, np.float64)
        if values.shape != times.shape:
            raise ValueError(f"{self.name} must give one number for each time")
        bad = ~(np.isfinite(values) & (values >= 0))
        if bad.any():
            raise ValueError(
                f"{self.name} must be finite and 0 or more, but is {values[bad][0]} at "
                f"t = {times[bad][0]:g}"
            )
        return values

    def largest(self, t: float) -> float:
        """The largest of 257 values on [0, t]."""
        return (
            self.constant
            if self.constant is not None
            else float(self(np.linspace(0, t, 257)).max())
        )

    @staticmethod
    def _takes_arrays(function: Callable[[Any], Any]) -> bool:
        """One call for many steps is far faster, but `math.exp` and `if t < 1` need numbers."""
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return bool(np.shape(function(np.zeros(3))) == (3,))
        return False


def schedule_of(given: OfTime | None) -> TimeFunction:
    return TimeFunction("schedule", 1.0 if given is None else given)
