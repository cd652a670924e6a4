"""A user's function of the error or of the margin as a loss, by polynomial pieces.

The function is fitted once, as far out as is possible, and is then let go. So the loss is plain
data: it can be saved, pickled and compared, and a run needs no code to resume.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ... import _core
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...models.activations.fitted import Fitted
from ...models.activations.fitted_pieces import FittedPieces
from .interface import LossWithParameters
from .profiles import ErrorLoss, MarginLoss, ProfileLoss

# A kink is a jump in the slope, of this share of the slope's size, across this share of |z|.
_LEAST_KINK, _KINK_WIDTH = 1e-3, 1e-8
# A piece narrower than this share of |z| lies at a kink, and its own slope is mostly rounding.
_NARROW = 1e-5
_SLOPE_ERROR, _VALUE_ERROR = 1e-6, 1e-11  # what a fit may be off by, relative to typical sizes


class FittedLoss(LossWithParameters, ProfileLoss):
    """What the fitted losses of the error and of the margin share.

    Attributes:
        name: The name of the user's function.
        edges, coefficients: The pieces, as `FittedPieces` has them. Beyond them the loss is NaN.
        bending_length: The scale of z on which the function bends near 0.
    """

    keyword: ClassVar[str]  # the argument of `Loss` that makes this kind
    name: str
    edges: Floats
    coefficients: Floats
    bending_length: float

    def __init__(self, function: Callable[[Any], Any]) -> None:
        fitted = Fitted(function, role=self.keyword)
        pieces = fitted.widest_pieces()
        self._set(
            name=repr(fitted),
            edges=pieces.edges,
            coefficients=pieces.coefficients,
            bending_length=float(fitted.length),
        )

    @cached_property
    def profile(self) -> _core.LossProfile:
        pieces = FittedPieces(self.edges, self.coefficients, 8)
        return _core.LossProfile.piecewise(pieces.table_with_nan_outside())

    @property
    def length(self) -> float:
        return self.bending_length

    @cached_property
    def kinked(self) -> bool:
        knots = self.edges[1:-1]
        gaps = _KINK_WIDTH * np.maximum(np.abs(knots), self.length)
        below, above = self.profile.jets(knots - gaps)[1], self.profile.jets(knots + gaps)[1]
        sizes = np.maximum(np.abs(below), self._typical_sizes[1])
        return bool((np.abs(above - below) > _LEAST_KINK * sizes).any())

    @cached_property
    def is_convex(self) -> bool:
        slopes = self._jets_within_pieces[1]
        sizes = np.maximum(np.abs(slopes[1:]), self._typical_sizes[1])
        return bool((np.maximum.accumulate(slopes)[:-1] - slopes[1:] <= _SLOPE_ERROR * sizes).all())

    @cached_property
    def is_non_negative(self) -> bool:
        return bool(self._jets_within_pieces[0].min() >= -_VALUE_ERROR * self._typical_sizes[0])

    def blow_up_note(self) -> str:
        return (
            f" The {self} loss could be fitted only for arguments from {self.edges[0]:g} to "
            f"{self.edges[-1]:g}."
        )

    @cached_property
    def _typical_sizes(self) -> Floats:
        """The largest |g|, |g′| and |g″| within a few bending lengths of 0."""
        z = np.clip(self.length * np.linspace(-4, 4, 64), self.edges[0] / 2, self.edges[-1] / 2)
        return np.asarray(np.abs(self.profile.jets(z)).max(axis=1))

    @cached_property
    def _jets_within_pieces(self) -> Floats:
        """g, g′ and g″ at increasing points, of which each piece that is not narrow has some."""
        lefts, widths = self.edges[:-1], np.diff(self.edges)
        wide = widths > _NARROW * np.maximum(np.abs(lefts), self.length)
        return self.profile.jets(
            lefts[wide, None] + widths[wide, None] * np.linspace(0.03, 0.97, 16)
        )

    def __repr__(self) -> str:
        return f"Loss({self.keyword}={self.name})"


@stored_as("FittedErrorLoss")
class FittedErrorLoss(FittedLoss, ErrorLoss):
    """A user's loss g(y − f)."""

    keyword = "of_error"


@stored_as("FittedMarginLoss")
class FittedMarginLoss(FittedLoss, MarginLoss):
    """A user's loss g(yf)."""

    keyword = "of_margin"
