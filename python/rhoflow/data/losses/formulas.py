"""A loss that the user's own Python evaluates, a batch at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base import checks as check
from ..._base.arrays import rms
from ..._base.checks import Floats
from ..._base.differences import derivative
from ..._base.stored import stored_as
from .interface import CurvatureRoot, Evaluation, LossKind, LossWithParameters
from .named import SQUARE

OfBatch = Callable[[Any, Any], Any]

_DIFFERENCE_ERROR = 1e-6  # the share of the largest curvature by which differences may be off


@stored_as("PythonLoss")
class PythonLoss(LossWithParameters, LossKind):
    """The loss of `Loss(value=, residual=)`, which documents the two functions."""

    is_regression = True
    is_convex = is_non_negative = False  # neither is known
    length = None
    value: OfBatch
    residual: OfBatch

    def __init__(self, value: OfBatch, residual: OfBatch) -> None:
        self._set(value=value, residual=residual)

    def evaluate(self, f: Floats, y: Floats, weights: Floats | None) -> Evaluation:
        u, values = self._residuals(f, y), self._values(f, y)
        if weights is not None:
            if values.ndim == 0:
                raise ValueError(
                    "with weights, value must give a loss for each row, not one number"
                )
            u, values = u * weights[:, None], values * weights
        return Evaluation(u, float(values.mean()), SQUARE.evaluate(f, y, weights).accuracy)

    def couples_samples(self, y: Floats) -> bool:
        with np.errstate(all="ignore"):
            return self._values(y, y).ndim == 0

    def why_no_fisher(self) -> None:
        """Nothing is known beforehand, so `curvature_root` checks each curvature that it meets."""

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        """The symmetric root of the curvature, which is found by differences of the residual."""
        length = max(rms(f), rms(y)) or 1.0

        def column(axis: Floats) -> Floats:
            return derivative(lambda h: self._residuals(f - h * axis, y), length)

        values, vectors = np.linalg.eigh(np.stack([column(a) for a in np.eye(f.shape[1])], axis=2))
        if values.min() < -_DIFFERENCE_ERROR * np.abs(values).max():
            raise ValueError(f"the {self} loss is not convex, and so has no natural gradient")
        roots = CurvatureRoot.of_diagonal(values)
        return CurvatureRoot(vectors @ roots.matrices @ vectors.mT, roots.divisors)

    def _residuals(self, f: Floats, y: Floats) -> Floats:
        given = _as_given(f)
        u = check.floats("what residual gives", self.residual(given, _as_given(y)), np.float64)
        if u.shape != given.shape:
            raise ValueError(f"residual must give the shape of f, {given.shape}, not {u.shape}")
        return u.reshape(f.shape).copy()

    def _values(self, f: Floats, y: Floats) -> Floats:
        """L as an array without axes, or each sample's loss, (m,)."""
        values = np.asarray(self.value(_as_given(f), _as_given(y)), np.float64)
        if values.shape not in ((), f.shape[:1], f.shape):
            raise ValueError(
                f"value must give one number, or one for each of the {len(f)} rows, not the shape "
                f"{values.shape}"
            )
        return values.sum(axis=1) if values.ndim == 2 else values

    def __repr__(self) -> str:
        name = getattr(self.value, "__name__", None) or repr(self.value)
        return f"Loss(value={name})"


def _as_given(columns: Floats) -> Floats:
    """A read-only view for the user's functions, which is (m,) if there is one output."""
    return check.frozen(columns[:, 0] if columns.shape[1] == 1 else columns.view())
