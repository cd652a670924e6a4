"""The built-in activations, which are known by their names."""

from typing import Any

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.native import NativeActivation
from ..._base.stored import stored_as
from .interface import Activation, FixedUnit, Hinges

# The slope for z < 0 of each piecewise linear activation. Its slope for z > 0 is 1.
LEAKS = {"relu": 0.0, "leaky_relu": 0.01, "linear": 1.0}


@stored_as("Named")
class Named(str, Activation, FixedUnit):
    """A built-in activation. It is also a string, so `net.activation == "relu"` works."""

    __slots__ = ()

    def __new__(cls, name: str) -> "Named":
        """Return the one object of this name, also when unpickling, so that `is` can compare."""
        return NAMED[name] if name in NAMED else super().__new__(cls, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (str(self),)

    @property
    def kinked(self) -> bool:
        return self in ("relu", "leaky_relu")

    @property
    def is_bounded(self) -> bool:
        return self in ("tanh", "erf", "sigmoid", "sin")

    @property
    def has_bend(self) -> bool:
        return self not in LEAKS

    def hinges(self) -> Hinges | None:
        return Hinges(0.0, LEAKS[self], [0.0], [1 - LEAKS[self]]) if self in LEAKS else None

    def quadrature_knots(self, reach: float) -> Floats:
        # These knots suit the logistic function and its relatives, whose poles are at ±iπ. The
        # poles of tanh are half as far from 0, and so are its knots.
        return np.divide([-40, -16, -4, 0, 4, 16, 40], 2 if self == "tanh" else 1, dtype=float)

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        return make(_core.Function.__members__[self])


# `Named.__new__` reads this table, so it exists before it is filled. The core's functions whose
# names begin with an underscore are not activations.
NAMED: dict[str, Named] = {}
NAMED.update({name: Named(name) for name in _core.Function.__members__ if name[0] != "_"})
