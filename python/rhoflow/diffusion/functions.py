"""A user's own potentials and forces, in vectorised Python or compiled."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .potential import Potential
from .signatures import Addresses, addresses_of, as_c_function, takes_time, with_time
from .terms import CoreTerm, Term

_LEAST_RELATIVE_STEP = 1e-12  # keeps x ± step apart from x in float64, however large x is


class _UserCode(Potential):
    """What `Function` and `Force` share: they hold a user's functions, and call them.

    Attributes:
        value: The function that gives a number at each point, or None.
        vector: The function that gives a vector at each point, a gradient or a force, or None.
    """

    value: Any
    vector: Any

    def __init__(self, value: Any, vector: Any, vector_name: str, timed: bool | None) -> None:
        given = {"value": value, vector_name: vector}
        named = {name: function for name, function in given.items() if function is not None}
        is_compiled = {as_c_function(function) is not None for function in named.values()}
        if len(is_compiled) != 1:
            raise TypeError("value and gradient must both be Python functions, or both be compiled")
        if is_compiled == {False}:
            for name, function in named.items():
                check.function(name, function)
            if timed is None:
                timed = any(map(takes_time, named.values()))
        timed = False if timed is None else check.flag("timed", timed)
        self._set(value=value, vector=vector, timed=timed)
        if self._addresses and self._addresses.value_of_number:
            self._set(dim=1)

    @abstractmethod
    def _in_python(
        self, spacing: Floats, x: Floats, t: float, *, values: bool, gradients: bool
    ) -> tuple[Any, Any]:
        """Act as a `PythonTerm`, with this spacing for central differences."""

    def _terms(self, dim: int, spacing: Floats) -> list[Term]:
        if self._addresses is None:
            return [partial(self._in_python, spacing)]
        compiled = _core.Compiled(self._addresses, self.timed)
        return [CoreTerm("compiled", gain=spacing, compiled=compiled)]

    @cached_property
    def _addresses(self) -> Addresses | None:
        """Where the compiled functions are, or None for Python functions."""
        return addresses_of(self.value, self.vector, timed=self.timed)

    @cached_property
    def _callers(self) -> dict[int, Callable[[Floats, float], Any]]:
        """Each Python function, under its id, wrapped so that it takes (x, t)."""
        return {id(f): with_time(f, timed=self.timed) for f in (self.value, self.vector) if f}

    def _call(
        self, role: str, function: Any, x: Floats, t: float, shape: tuple[int, ...]
    ) -> Floats:
        """Call one of the functions on a read-only x, and check that its result has this shape."""
        with np.errstate(all="ignore"):
            given = self._callers[id(function)](check.frozen(x.view()), t)
        return check.result(f"the {role}", given, shape)

    def __repr__(self) -> str:
        function = self.vector if self.value is None else self.value
        return str(getattr(function, "__name__", function))


@stored_as("diffusion.Function")
class Function(_UserCode):
    """A potential of your own. Without `gradient`, particles use central differences.

    Args:
        value: A Python function f(x) or f(x, t), which maps points (n, d) to values (n,). It can
            also be compiled, as a `scipy.LowLevelCallable` or a Numba `cfunc`. Its signature is
            then `double f(int d, double *x)`, perhaps with a last `void *`, or in one dimension
            `double f(double x)`. A compiled function must be safe to call from many threads. An
            exception in it is raised from the call that used it.
        gradient: Its gradient, which is compiled if and only if `value` is. In Python it returns
            an array (n, d). Compiled, it is `void g(int d, double *x, double *out)`.
        timed: Whether the functions take the time t. By default a Python function's signature
            tells. A compiled function gets t as one more entry of x, and d counts that entry.
    """

    def __init__(self, value: Any, gradient: Any = None, *, timed: bool | None = None) -> None:
        super().__init__(value, gradient, "gradient", timed)

    @property
    def _needs_differences(self) -> bool:
        return self.vector is None

    def _in_python(
        self, spacing: Floats, x: Floats, t: float, *, values: bool, gradients: bool
    ) -> tuple[Any, Any]:
        heights = self._call_value(x, t) if values else 0.0
        if not gradients:
            return heights, 0.0
        if self.vector is not None:
            return heights, self._call("gradient", self.vector, x, t, x.shape)
        shifted, gradient = x.astype(float), np.empty(x.shape)
        for axis, column in enumerate(x.T):
            step = spacing[axis] + _LEAST_RELATIVE_STEP * np.abs(column, dtype=float)
            shifted[:, axis] = high = column + step
            above = self._call_value(shifted, t).copy()  # the result may be a view of `shifted`
            shifted[:, axis] = low = column - step
            gradient[:, axis] = (above - self._call_value(shifted, t)) / (high - low)
            shifted[:, axis] = column
        return heights, gradient

    def _call_value(self, x: Floats, t: float) -> Floats:
        return self._call("potential", self.value, x, t, (len(x),))


@stored_as("diffusion.Force")
class Force(_UserCode):
    """A force of your own, which need not be a gradient. Pass it to `Energy` as `force`.

    The solvers treat it as a potential whose value is 0 and whose gradient is minus the force.

    Args:
        force: A function of the same kinds as the `gradient` of a `Function`. In Python it maps
            points (n, d), and perhaps the time, to forces (n, d).
        timed: Whether it takes the time, as for a `Function`.
    """

    def __init__(self, force: Any, *, timed: bool | None = None) -> None:
        super().__init__(None, force, "force", timed)

    def _in_python(
        self, spacing: Floats, x: Floats, t: float, *, values: bool, gradients: bool
    ) -> tuple[Any, Any]:
        return 0.0, (-self._call("force", self.vector, x, t, x.shape) if gradients else 0.0)
