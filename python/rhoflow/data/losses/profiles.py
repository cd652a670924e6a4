"""Losses that are a function g of one variable, summed over the outputs. g is called the profile.

A loss of the error is g(y − f), and a loss of the margin is g(yf).
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...models.activations.polynomials import piece_table
from .interface import CoreLoss, CurvatureRoot, LossKind, LossWithParameters, Targets


class ProfileLoss(CoreLoss):
    """What the losses of the error and of the margin share."""

    @property
    @abstractmethod
    def profile(self) -> _core.LossProfile:
        """The function g, in the core."""

    @abstractmethod
    def argument(self, f: Floats, y: Floats) -> Floats:
        """The z at which g is taken, for each sample and output. It has ∂z/∂f = ±1."""

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        curvatures = self.profile.jets(self.argument(f, y))[2]
        return CurvatureRoot.of_diagonal(curvatures.reshape(f.shape))

    def rounded(self, width: float) -> LossKind:
        return _Rounded(self, width) if self.kinked else self


class _Rounded(ProfileLoss):
    """The result of `rounded`. It gives only a flow's residuals, and is never seen or stored."""

    def __init__(self, sharp: ProfileLoss, width: float) -> None:
        self.sharp, self.width = sharp, width

    @property
    def formula(self) -> _core.Loss:
        return self.sharp.formula

    @cached_property
    def profile(self) -> _core.LossProfile:
        return self.sharp.profile.rounded(self.width)

    @property
    def length(self) -> float:
        return self.width

    def argument(self, f: Floats, y: Floats) -> Floats:
        return self.sharp.argument(f, y)


class ErrorLoss(ProfileLoss):
    """A loss g(y − f)."""

    formula = _core.Loss.of_error
    is_regression = True

    def argument(self, f: Floats, y: Floats) -> Floats:
        return y - f


class MarginLoss(ProfileLoss):
    """A loss g(yf), for y = ±1."""

    formula = _core.Loss.of_margin
    targets = Targets.SIGNS

    def argument(self, f: Floats, y: Floats) -> Floats:
        return y * f


def polynomial_profile(
    knots: list[float], centre: float, ascending: ArrayLike
) -> _core.LossProfile:
    """The profile that is a polynomial in z − centre before, between and after the knots.

    `ascending` has a row of coefficients for each of those pieces.
    """
    ones = np.ones(len(knots) + 1)
    table = piece_table([-np.inf, *knots], centre * ones, ones, np.array(ascending, float))
    return _core.LossProfile.piecewise(table)


@stored_as("Huber")
class Huber(LossWithParameters, ErrorLoss):
    """Huber's loss: ½e² for an error e = y − f with |e| ≤ δ, and δ(|e| − δ/2) beyond.

    It is summed over the outputs.

    Args:
        delta: The size δ of the error at which the loss turns from a parabola into a line.
    """

    delta: float

    def __init__(self, delta: float = 1.0) -> None:
        self._set(delta=check.positive("delta", delta))

    @property
    def length(self) -> float:
        return self.delta

    @cached_property
    def profile(self) -> _core.LossProfile:
        delta, offset = self.delta, -self.delta * self.delta / 2
        pieces = [[offset, -delta, 0], [0, 0, 0.5], [offset, delta, 0]]
        return polynomial_profile([-delta, delta], 0, pieces)

    def __repr__(self) -> str:
        return f"Huber({self.delta!r})"
