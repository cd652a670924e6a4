"""What every activation offers, and the built-in ones."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.immutable import Immutable, attributes_of
from ..._base.native import NativeActivation
from ..._base.stored import stored_as

T = TypeVar("T")
Hinges = tuple[float, float, Sequence[float], Sequence[float]]
LEAKS = {"relu": 0.0, "leaky_relu": 0.01, "linear": 1.0}


class Activation(Immutable):
    """A function σ of one variable that the SIMD kernels can run."""

    ridge = True  # whether the unit is σ(w·x + b)
    is_bounded = False  # whether it is known to be

    @property
    def kinked(self) -> bool:
        """Whether σ′ jumps anywhere."""
        return False

    @property
    def has_bend(self) -> bool:
        """Whether σ is smooth and may bend within |z| ≈ 1, however large other z are."""
        return False

    def __call__(self, z: ArrayLike, derivative: int = 0) -> Floats:
        """σ(z), σ′(z) or σ″(z). At a kink, derivatives are those on its left."""
        order = check.integer("derivative", derivative, 0, 2)
        points = check.floats("z", z)
        values = self.with_native(points.dtype, lambda native: native.evaluate(points, order))
        return values.reshape(points.shape)

    def same_as(self, other: "Activation") -> bool:
        ours, theirs = attributes_of(self), attributes_of(other)
        return repr(self) == repr(other) and all(
            np.array_equal(ours[key], theirs[key]) for key in ours
        )

    def hinges(self) -> Hinges | None:
        """(c₀, c₁, knots, bends), if σ(z) = c₀ + c₁z + Σ bend·relu(z − knot)."""
        return None

    def quadrature_knots(self, reach: float) -> Floats:
        """Points that cut [−reach, reach] into pieces on which σ is near to a low polynomial."""
        hinges = self.hinges()
        return np.array(hinges[2] if hinges else [], float)

    def with_native(self, dtype: np.dtype[Any], work: Callable[[NativeActivation], T]) -> T:
        """Run a call into the core, which needs this activation in the given precision."""
        return work(self._natives[dtype.itemsize])

    @cached_property
    def _natives(self) -> dict[int, NativeActivation]:
        arguments = self._native_arguments()
        return {4: _core.Activation32(*arguments), 8: _core.Activation64(*arguments)}

    def _native_arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError


@stored_as("Named")
class Named(str, Activation):
    """A built-in activation, which is also its own name."""

    __slots__ = ()

    def __new__(cls, name: str) -> "Named":
        """There is one object for each name, also after a pickle, so `is` can compare them."""
        return NAMED[name] if name in NAMED else super().__new__(cls, name)

    @property
    def kinked(self) -> bool:
        return self in ("relu", "leaky_relu")

    @property
    def is_bounded(self) -> bool:  # type: ignore[override]
        return self in ("tanh", "erf", "sigmoid", "sin")

    @property
    def has_bend(self) -> bool:
        return self not in LEAKS

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (str(self),)

    def hinges(self) -> Hinges | None:
        return (0.0, LEAKS[self], [0.0], [1 - LEAKS[self]]) if self in LEAKS else None

    def quadrature_knots(self, reach: float) -> Floats:
        # For the kin of the logistic function, whose poles are at ±iπ; tanh's are half as far.
        return np.divide([-40, -16, -4, 0, 4, 16, 40], 2 if self == "tanh" else 1, dtype=float)

    def _native_arguments(self) -> tuple[Any, ...]:
        return (_core.Function.__members__[self],)


NAMED: dict[str, Named] = {}
NAMED.update({name: Named(name) for name in _core.Function.__members__ if name[0] != "_"})
