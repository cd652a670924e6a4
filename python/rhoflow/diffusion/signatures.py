"""How to call a user's function: whether it is compiled, and whether it takes the time."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core
from .._base.checks import Floats
from .._base.schedules import POSITIONS, arguments_of

# The C signatures that the core can call.
_VALUE_OF_POINT = ("double (int, double *)", "double (int, double *, void *)")
_VALUE_OF_NUMBER = "double (double)"
_VECTOR_OF_POINT = ("void (int, double *, double *)", "void (int, double *, double *, void *)")
# A second argument with one of these names expects something other than the time.
_NOT_TIMES = POSITIONS | {"x2", "xj", "xp", "other", "v", "p", "velocity", "momentum", "rho"}


class CFunction(NamedTuple):
    """A compiled function's C signature, its address, and the address of its user's data."""

    signature: str = ""
    address: int = 0
    data: int = 0


class Addresses(NamedTuple):
    """What `_core.Compiled` takes, in its order. An address that is not in use is 0."""

    value_of_point: int
    value_of_number: int
    vector: int
    value_data: int
    vector_data: int


def as_c_function(function: Any) -> CFunction | None:
    """Open a Numba `cfunc`, a ctypes function or a `LowLevelCallable`. Any other gives None."""
    if function is None or inspect.isfunction(function):
        return None
    import ctypes

    from scipy import LowLevelCallable

    function = getattr(function, "ctypes", function)  # from a Numba cfunc
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        function = LowLevelCallable(function)
    if not isinstance(function, LowLevelCallable):
        return None
    return CFunction(*_core.open_capsule(tuple.__getitem__(function, 0)))


def addresses_of(value: Any, vector: Any, *, timed: bool) -> Addresses | None:
    """Check the C signatures of a value and its gradient. Return None if neither is compiled."""
    c_value, c_vector = as_c_function(value), as_c_function(vector)
    if c_value is None and c_vector is None:
        return None
    # A function of one number has no room for the time.
    of_values = _VALUE_OF_POINT if timed else (*_VALUE_OF_POINT, _VALUE_OF_NUMBER)
    for found, known in ((c_value, of_values), (c_vector, _VECTOR_OF_POINT)):
        if found and found.signature not in known:
            raise TypeError(
                f"a compiled function must be one of {', '.join(known)}, not {found.signature}"
            )
    c_value, c_vector = c_value or CFunction(), c_vector or CFunction()
    if c_value.signature == _VALUE_OF_NUMBER:
        return Addresses(0, c_value.address, c_vector.address, c_value.data, c_vector.data)
    return Addresses(c_value.address, 0, c_vector.address, c_value.data, c_vector.data)


def takes_time(function: Any) -> bool:
    """Whether it has an argument called t after the first, or a second one that is required.

    A signature that suggests a mistake, such as (t, x) or (x, y), raises a TypeError.
    """
    arguments = arguments_of(function) or []
    later = arguments[1:]
    required = [p for p in later[:1] if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    if required and arguments[0].name in ("t", "time"):
        raise TypeError(
            f"a function must take the points first, as in (x, t), not {_listed(arguments)}"
        )
    if required and required[0].name.lower() in _NOT_TIMES:
        raise TypeError(
            f"the second argument of a function {_listed(arguments)} would be given the time. "
            "Write a function of x alone, (n, d), which has a column for each axis and which for "
            "an interaction holds the differences; or call the time t"
        )
    return bool(required) or any(argument.name == "t" for argument in later)


def _listed(arguments: list[inspect.Parameter]) -> str:
    return f"({', '.join(argument.name for argument in arguments)})"


def with_time(function: Any, *, timed: bool) -> Callable[[Floats, float], Any]:
    """Wrap a Python function so that it takes (x, t), and gets t only if it has a use for it."""
    arguments = arguments_of(function)
    if not timed or (
        arguments and len(arguments) == 1 and arguments[0].kind != arguments[0].VAR_POSITIONAL
    ):
        return lambda x, _: function(x)
    if any(p.name == "t" and p.kind != p.POSITIONAL_ONLY for p in (arguments or [])[1:]):
        return lambda x, t: function(x, t=t)
    return lambda x, t: function(x, t)
