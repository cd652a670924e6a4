"""The interface of potentials, interactions and forces, the base of the built-ins, and sums."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.arrays import thinned
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from .spacing import USUAL_SPACING, spacing_for
from .terms import CoreTerm, Landscape, Term, split_terms

_SPACING_POINTS = 64  # the most points at which a spacing for differences is tried
_LONGEST_REPR = 50  # characters; a longer array is shown by its shape


class Potential(Immutable, ABC):
    """A real function of points in d dimensions, and perhaps of time. Potentials add with `+`.

    One can serve as an energy's potential V or, if it is even, as its interaction W. A subclass
    gives `_terms`, from which the values and the gradients are computed.

    Attributes:
        timed: Whether it depends on time.
        dim: The number of axes that its points must have, or None if any number will do.
    """

    timed: bool = False
    dim: int | None = None

    @abstractmethod
    def _terms(self, dim: int, spacing: Floats) -> list[Term]:
        """Return the terms whose sum is this potential.

        Args:
            dim: The number of axes of the points at which they will be evaluated.
            spacing: The step of central differences on each axis, for a term with no gradient.
        """

    def __call__(self, x: ArrayLike, t: float = 0.0) -> Floats:
        """Return the values (n,) at the points x (n, d), at time t."""
        return self._values(self._checked_points(x), check.real("t", t))

    def gradient(self, x: ArrayLike, t: float = 0.0) -> Floats:
        """Return the gradients (n, d) at the points x (n, d), at time t."""
        return self._gradients(self._checked_points(x), check.real("t", t))

    def __add__(self, other: "Potential") -> "Potential":
        if not isinstance(other, Potential):
            return NotImplemented
        return Sum(*self._summands, *other._summands)

    @property
    def _summands(self) -> tuple["Potential", ...]:
        """The potentials that were added to make this one. The zero potential has none."""
        return (self,)

    @property
    def _needs_differences(self) -> bool:
        """Whether this summand's gradient has to come from central differences."""
        return False

    def _check_dim(self, name: str, dim: int) -> None:
        """Raise a ValueError if the argument `name`, with `dim` axes, does not suit it."""
        if self.dim not in (None, dim):
            raise ValueError(f"{name} has {dim} axes, but {self!r} has {self.dim}")

    def _checked_points(self, x: ArrayLike) -> Floats:
        points = check.matrix("x", x, "(points, dim)")
        self._check_dim("x", points.shape[1])
        return points

    def _values(self, x: Floats, t: float) -> Floats:
        """Return the values at points that need no checking."""
        dim = x.shape[1]
        in_core, in_python = split_terms(self._terms(dim, np.full(dim, USUAL_SPACING)))
        values = Landscape(in_core).with_native(x.dtype, dim, lambda core: core.evaluate(x, t))[0]
        for term in in_python:
            values += term(x, t, values=True, gradients=False)[0]
        return values

    def _gradients(self, x: Floats, t: float, spacing: Floats | None = None) -> Floats:
        """Return the gradients at points that need no checking. By default it finds a spacing."""
        dim = x.shape[1]
        if spacing is None:
            spacing = self._spacing(x, t, 0.0)
        in_core, in_python = split_terms(self._terms(dim, spacing))
        total = Landscape(in_core).with_native(x.dtype, dim, lambda core: core.evaluate(x, t))[1]
        for term in in_python:
            total += term(x, t, values=False, gradients=True)[1]
        return total

    def _spacing(self, x: Floats, t: float, spread: Floats | float) -> Floats:
        """Return each axis's step for central differences near x, which may move by `spread`."""
        differenced = Sum(*(each for each in self._summands if each._needs_differences))
        if not differenced.parts:
            return np.full(x.shape[1], USUAL_SPACING)
        return spacing_for(
            lambda points, spacing: differenced._gradients(points, t, spacing),
            thinned(x, _SPACING_POINTS).astype(float),
            spread,
        )


class BuiltIn(Potential):
    """A potential that is a single one of the core's formulas."""

    @abstractmethod
    def _term(self, dim: int) -> CoreTerm:
        """Return its formula and coefficients, for points with this many axes."""

    @abstractmethod
    def _repr_arguments(self) -> tuple[Any, ...]:
        """Return the arguments of the constructor that its repr shows."""

    def _terms(self, dim: int, spacing: Floats) -> list[Term]:
        return [self._term(dim)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_brief, self._repr_arguments()))})"


def _brief(value: Any) -> str:
    """Return a repr in which an array is a list, or only its shape if that list is long."""
    if not isinstance(value, np.ndarray):
        return repr(value)
    listed = repr(value.tolist())
    return listed if len(listed) < _LONGEST_REPR else f"<array {value.shape}>"


@stored_as("diffusion.Sum")
class Sum(Potential):
    """The sum of the potentials in `parts`. An empty sum is the zero potential."""

    parts: tuple[Potential, ...]

    def __init__(self, *parts: Potential) -> None:
        dims = {part.dim for part in parts} - {None}
        if len(dims) > 1:
            raise ValueError(f"the terms of {' + '.join(map(repr, parts))} differ in dimension")
        self._set(parts=parts, dim=dims.pop() if dims else None, timed=any(p.timed for p in parts))

    def _terms(self, dim: int, spacing: Floats) -> list[Term]:
        return [term for part in self.parts for term in part._terms(dim, spacing)]

    @property
    def _summands(self) -> tuple[Potential, ...]:
        return self.parts

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts)) or "None"
