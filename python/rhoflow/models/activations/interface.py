"""The interfaces of a unit: the function φ(x; θ) that a particle computes, before its factor a.

A ridge unit is σ(w·x + b), and is given by its `Activation` σ. Any other unit is a `NonRidge`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.immutable import Immutable, attributes_of
from ..._base.native import NativeActivation

T = TypeVar("T")


class Hinges(NamedTuple):
    """The piecewise linear function σ(z) = constant + slope·z + Σₖ bendsₖ·relu(z − knotsₖ)."""

    constant: float
    slope: float
    knots: Sequence[float]
    bends: Sequence[float]


class UnitKind(Immutable, ABC):
    """What the dynamics ask of any unit. The defaults describe a smooth one."""

    @property
    def kinked(self) -> bool:
        """Whether the unit's slope jumps anywhere."""
        return False

    @property
    def is_bounded(self) -> bool:
        """Whether the unit's values are known to be bounded."""
        return False

    @property
    def has_bend(self) -> bool:
        """Whether it is a smooth σ that may bend within |z| ≈ 1, however large other z are."""
        return False

    def hinges(self) -> Hinges | None:
        """The unit as a sum of ReLUs, if it is a piecewise linear σ."""
        return None

    def same_as(self, other: "UnitKind") -> bool:
        """Whether the other is the same function, by its kind and its parameters."""
        ours, theirs = attributes_of(self), attributes_of(other)
        return repr(self) == repr(other) and all(
            np.array_equal(ours[key], theirs[key]) for key in ours
        )

    @abstractmethod
    def with_native(self, dtype: np.dtype[Any], work: Callable[[NativeActivation], T]) -> T:
        """Call `work` with the core's version of this unit, and return its result.

        Args:
            dtype: The precision of the work.
            work: A call into the core. It may be made more than once, since a fitted activation
                widens its fit whenever the work goes beyond it.
        """


class FixedUnit(UnitKind):
    """A unit whose version in the core is made once for each precision, and never changes."""

    def with_native(self, dtype: np.dtype[Any], work: Callable[[NativeActivation], T]) -> T:
        return work(self._natives[dtype.itemsize])

    @cached_property
    def _natives(self) -> dict[int, NativeActivation]:
        return {4: self._native(_core.Activation32), 8: self._native(_core.Activation64)}

    @abstractmethod
    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        """The core's version of this unit, as an object of the class `make`."""


class Activation(UnitKind):
    """A function σ of one variable that the SIMD kernels can run."""

    ridge: ClassVar[Literal[True]] = True

    def __call__(self, z: ArrayLike, derivative: int = 0) -> Floats:
        """σ(z), σ′(z) or σ″(z). At a kink, derivatives are those on its left."""
        order = check.integer("derivative", derivative, 0, 2)
        points = check.floats("z", z)
        values = self.with_native(points.dtype, lambda native: native.evaluate(points, order))
        return values.reshape(points.shape)

    def quadrature_knots(self, reach: float) -> Floats:
        """Points that cut [−reach, reach] into pieces on which σ is near to a low polynomial."""
        hinges = self.hinges()
        return np.array([] if hinges is None else hinges.knots, float)


class NonRidge(FixedUnit):
    """A unit φ(x, w) that is no function of w·x + b. It has no bias."""

    ridge: ClassVar[Literal[False]] = False

    @abstractmethod
    def unit_values(self, X: Floats, W: Floats) -> Floats:
        """φ(x, w) for each row x of X, (n, d), and each row w of W, (N, p). Its shape is (n, N)."""

    @abstractmethod
    def inner_gradients(self, X: Floats, W: Floats) -> Floats:
        """∂φ/∂w for the same pairs, (n, N, p)."""


AnyUnit: TypeAlias = Activation | NonRidge  # `unit.ridge` tells which


def ridge_activation(unit: AnyUnit) -> Activation:
    """The σ of a unit that is σ(w·x + b). It refuses any other unit."""
    if not unit.ridge:
        raise TypeError(f"this needs a function of one variable, and {unit!r} is one of x and w")
    return unit
