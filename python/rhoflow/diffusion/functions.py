"""A user's own potentials and forces, in vectorised Python or compiled."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.schedules import POSITIONS, arguments_of
from .._base.stored import stored_as
from .potential import Potential, Term

_VALUES = ("double (int, double *)", "double (int, double *, void *)")
_NUMBER = "double (double)"
_VECTORS = ("void (int, double *, double *)", "void (int, double *, double *, void *)")
_NOT_TIMES = POSITIONS | {"x2", "xj", "xp", "other", "v", "p", "velocity", "momentum", "rho"}


@stored_as("diffusion.Function")
class Function(Potential):
    """A potential of your own. Without `gradient`, particles use central differences.

    Args:
        value: In Python, x of shape (n, d) → (n,); or (x, t) → (n,). Or compiled, as a
            `scipy.LowLevelCallable` or a Numba `cfunc`: `double f(int d, double *x)`, perhaps with
            a last `void *`, or on a line `double f(double x)`. It must be safe to call from many
            threads. An exception in it is raised from the call that used it.
        gradient: Of the same kind: → (n, d), or `void g(int d, double *x, double *out)`.
        timed: Whether they take t, which Python's signature tells by default. A compiled one gets t
            as one more entry of x, and d counts it.
    """

    value: Any
    vector: Any

    def __init__(self, value: Any, gradient: Any = None, *, timed: bool | None = None) -> None:
        self._take({"value": value, "gradient": gradient}, timed)

    def _take(self, given: dict[str, Any], timed: bool | None) -> None:
        (_, value), (_, vector) = given.items()
        named = {name: function for name, function in given.items() if function is not None}
        kinds = {_capsule(function) is not None for function in named.values()}
        if len(kinds) != 1:
            raise TypeError("value and gradient must both be Python functions, or both be compiled")
        if kinds == {False}:
            for name, function in named.items():
                check.function(name, function)
            timed = any(map(_takes_time, named.values())) if timed is None else timed
        self._set(
            value=value, vector=vector, timed=timed is not None and check.flag("timed", timed)
        )
        if self._addresses and self._addresses[1]:
            self._set(dim=1)

    @property
    def _is_differenced(self) -> bool:  # type: ignore[override]
        return self.vector is None

    @cached_property
    def _callers(self) -> dict[int, Callable[[Floats, float], Any]]:
        return {id(f): _with_time(f, timed=self.timed) for f in (self.value, self.vector) if f}

    @cached_property
    def _addresses(self) -> list[int]:
        """As the core's `Compiled` takes them; none for Python functions."""
        value, vector = _capsule(self.value), _capsule(self.vector)
        if not (value or vector):
            return []
        for found, known in ((value, (*_VALUES, _NUMBER)[: 3 - self.timed]), (vector, _VECTORS)):
            if found and found[0] not in known:
                raise TypeError(
                    f"a compiled function must be one of {', '.join(known)}, not {found[0]}"
                )
        (kind, address, data), (_, other, other_data) = (
            found or ("", 0, 0) for found in (value, vector)
        )
        return [address * (kind != _NUMBER), address * (kind == _NUMBER), other, data, other_data]

    def _term(self, dim: int, spacing: Floats) -> Term | None:
        if not self._addresses:
            return None
        return Term("compiled", gain=spacing, compiled=_core.Compiled(self._addresses, self.timed))

    def _in_python(
        self, x: Floats, t: float, spacing: Floats, *, values: bool, slopes: bool
    ) -> tuple[Any, Any]:
        heights = self._values(x, t) if values else 0.0
        if not slopes:
            return heights, 0.0
        if self.vector is not None:
            return heights, self._call("gradient", self.vector, x, t, x.shape)
        shifted, gradient = x.astype(float), np.empty(x.shape)
        for axis, column in enumerate(x.T):
            reach = spacing[axis] + 1e-12 * np.abs(column, dtype=float)
            shifted[:, axis] = high = column + reach
            above = self._values(shifted, t).copy()
            shifted[:, axis] = low = column - reach
            gradient[:, axis] = (above - self._values(shifted, t)) / (high - low)
            shifted[:, axis] = column
        return heights, gradient

    def _values(self, x: Floats, t: float) -> Floats:
        return self._call("potential", self.value, x, t, (len(x),))

    def _call(
        self, role: str, function: Any, x: Floats, t: float, shape: tuple[int, ...]
    ) -> Floats:
        with np.errstate(all="ignore"):
            given = self._callers[id(function)](check.frozen(x.view()), t)
        return check.result(f"the {role}", given, shape)

    def __repr__(self) -> str:
        function = self.vector if self.value is None else self.value
        return str(getattr(function, "__name__", function))


@stored_as("diffusion.Force")
class Force(Function):
    """A force that need not be a gradient, given as `Function`'s gradient is.

    As a term of a potential its value is 0, and its gradient is minus the force.
    """

    def __init__(self, force: Any, *, timed: bool | None = None) -> None:
        self._take({"value": None, "force": force}, timed)

    def _in_python(
        self, x: Floats, t: float, spacing: Floats, *, values: bool, slopes: bool
    ) -> tuple[Any, Any]:
        return 0.0, -self._call("force", self.vector, x, t, x.shape) if slopes else 0.0


def _capsule(function: Any) -> tuple[str, int, int] | None:
    """The C signature, the address and the user's data, if it is compiled."""
    if function is None or inspect.isfunction(function):
        return None
    import ctypes

    from scipy import LowLevelCallable

    function = getattr(function, "ctypes", function)  # from a Numba cfunc
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        function = LowLevelCallable(function)
    return (
        _core.open_capsule(tuple.__getitem__(function, 0))
        if isinstance(function, LowLevelCallable)
        else None
    )


def _takes_time(function: Any) -> bool:
    """Whether it has an argument called t after the first, or a second one that is required."""
    arguments = arguments_of(function) or []
    later = arguments[1:]
    required = [p for p in later[:1] if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    if required and arguments[0].name in ("t", "time"):
        raise TypeError(
            f"a function must take the points first, as in (x, t), not {_shown(arguments)}"
        )
    if required and required[0].name.lower() in _NOT_TIMES:
        raise TypeError(
            f"the second argument of a function {_shown(arguments)} would be given the time. "
            "Write a function of x alone, (n, d), which has a column for each axis and which for "
            "an interaction holds the differences; or call the time t"
        )
    return bool(required) or any(argument.name == "t" for argument in later)


def _shown(arguments: list[inspect.Parameter]) -> str:
    return f"({', '.join(argument.name for argument in arguments)})"


def _with_time(function: Any, *, timed: bool) -> Callable[[Floats, float], Any]:
    arguments = arguments_of(function)
    if not timed or (
        arguments and len(arguments) == 1 and arguments[0].kind != arguments[0].VAR_POSITIONAL
    ):
        return lambda x, _: function(x)
    if any(p.name == "t" and p.kind != p.POSITIONAL_ONLY for p in (arguments or [])[1:]):
        return lambda x, t: function(x, t=t)
    return lambda x, t: function(x, t)
