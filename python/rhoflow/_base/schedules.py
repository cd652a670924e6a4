"""Checks and evaluates the user's functions of time, such as schedules and temperatures."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import checks as check
from .checks import Floats

OfTime: TypeAlias = float | Callable[[Any], Any]  # a constant, or a function of the time t

# A function whose argument has one of these names was probably not written as a function of time.
POSITIONS = {"x", "y", "z", "r", "q", "xs", "pos", "position", "point", "points", "state", "theta"}
_COUNTS = {"step", "steps", "epoch", "epochs", "iteration", "iter"}
# These libraries call any argument x, so their names tell nothing.
_LIBRARIES = ("numpy", "scipy", "jax", "jaxlib", "torch", "math", "builtins")
_TIMES_TO_SEARCH = 257  # for a function's largest value: the ends of 256 equal intervals


def arguments_of(function: Any) -> list[inspect.Parameter] | None:
    """The function's parameters, or None if Python cannot find its signature."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def _refuse_other_variable(name: str, function: Any) -> None:
    """Refuse a function whose argument's name shows that it expects something other than time.

    A user may take a temperature for a function of position, or any schedule for a function of the
    step's number. Either mistake would otherwise give a wrong result without an error.
    """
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
    """A user's constant or function of t, whose values must be finite and not negative.

    Attributes:
        name: The argument's name, for error messages.
        function: The function, or None if a constant was given.
        constant: The constant, or None if a function was given.
        takes_arrays: Whether the function can be called with many times at once.
    """

    def __init__(self, name: str, given: OfTime) -> None:
        if callable(given):
            _refuse_other_variable(name, given)
        self.name = name
        self.function = given if callable(given) else None
        self.constant = None if callable(given) else check.non_negative(name, given)
        self.takes_arrays = self.function is not None and self._takes_arrays(self.function)

    def __call__(self, times: Floats) -> Floats:
        """The checked values at a vector of times, in float64."""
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
        """The largest value on [0, t], as far as evenly spaced times show it."""
        if self.constant is not None:
            return self.constant
        return float(self(np.linspace(0, t, _TIMES_TO_SEARCH)).max())

    @staticmethod
    def _takes_arrays(function: Callable[[Any], Any]) -> bool:
        """Try the function on an array of times.

        One call for many times is far faster, but a function that uses `math.exp` or `if t < 1`
        takes only single numbers.
        """
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return bool(np.shape(function(np.zeros(3))) == (3,))
        return False


def schedule_of(given: OfTime | None) -> TimeFunction:
    """The argument `schedule` as the function ξ(t). None means ξ = 1."""
    return TimeFunction("schedule", 1.0 if given is None else given)
