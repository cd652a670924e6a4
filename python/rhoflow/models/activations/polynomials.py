"""Activations that the user gives as a polynomial, or as straight lines between points."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.native import NativeActivation
from ..._base.stored import stored_as
from .interface import Activation, FixedUnit, Hinges


def piece_table(left: ArrayLike, centre: ArrayLike, scale: ArrayLike, ascending: Floats) -> Floats:
    """The table in which the core takes P polynomial pieces, with a column for each piece.

    Args:
        left: Where each piece begins, (P,). It ends where the next begins.
        centre: The z about which each piece is expanded, (P,).
        scale: Each piece is a polynomial in (z − centre)·scale, (P,).
        ascending: The coefficients in ascending powers, (P, degree + 1). The table holds them in
            descending order.
    """
    return np.vstack([left, centre, scale, ascending.T[::-1]])


def _checked_vector(name: str, value: ArrayLike, least: int) -> Floats:
    array = check.floats(name, value, np.float64)
    if array.ndim != 1 or len(array) < least:
        raise ValueError(f"{name} must list at least {least} numbers, not have shape {array.shape}")
    return check.finite(name, array).copy()


@stored_as("PiecewiseLinear")
class PiecewiseLinear(Activation, FixedUnit):
    """The activation that joins the points (knots, values) by straight lines.

    It is constant to the left of the first knot and to the right of the last.

    Args:
        knots: At least two values of z, in increasing order.
        values: The value of σ at each knot.
    """

    is_bounded = True
    knots: Floats
    values: Floats

    def __init__(self, knots: ArrayLike, values: ArrayLike) -> None:
        self._set(
            knots=_checked_vector("knots", knots, 2), values=_checked_vector("values", values, 2)
        )
        if len(self.knots) != len(self.values):
            raise ValueError(f"there are {len(self.knots)} knots but {len(self.values)} values")
        if (np.diff(self.knots) <= 0).any():
            raise ValueError(f"knots must increase, and {self.knots.tolist()} do not")

    @property
    def kinked(self) -> bool:
        return True

    @cached_property
    def _slopes(self) -> Floats:
        """The slope of each piece from left to right, including the two flat ends."""
        return np.pad(np.diff(self.values) / np.diff(self.knots), 1)

    def hinges(self) -> Hinges:
        return Hinges(
            self.values[0],
            0.0,
            self.knots.tolist(),
            (self._slopes[1:] - self._slopes[:-1]).tolist(),
        )

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        knots, values = self.knots, self.values
        lines = np.column_stack([np.r_[values[0], values], self._slopes])
        left, centre = np.r_[-np.inf, knots], np.r_[knots[0], knots]
        return make(piece_table(left, centre, np.ones_like(left), lines), np.inf)

    def __repr__(self) -> str:
        return f"PiecewiseLinear({self.knots.tolist()}, {self.values.tolist()})"


@stored_as("Polynomial")
class Polynomial(Activation, FixedUnit):
    """The activation σ(z) = c₀ + c₁z + c₂z² + …, given by its coefficients c₀, c₁, c₂, …."""

    coefficients: Floats

    def __init__(self, coefficients: ArrayLike) -> None:
        self._set(coefficients=_checked_vector("coefficients", coefficients, 1))

    @classmethod
    def hermite(cls, k: int) -> "Polynomial":
        """The Hermite polynomial hₖ = Heₖ/√k!, for k from 0 to 30.

        These are orthonormal: E hⱼ(G) hₖ(G) = δⱼₖ for G ~ N(0, 1).
        """
        k = check.integer("k", k, 0, 30)  # beyond that, powers of z cancel too many digits
        unit = np.eye(k + 1)[k] / math.sqrt(math.factorial(k))
        return cls(np.polynomial.hermite_e.herme2poly(unit))

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        return make(piece_table(-np.inf, 0, 1, self.coefficients[None]), np.inf)

    def __repr__(self) -> str:
        return f"Polynomial({self.coefficients.tolist()})"
