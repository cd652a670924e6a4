"""The built-in losses that are known by their names."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._base.checks import Floats
from .interface import (
    CONFIDENT_MARGIN,
    CoreLoss,
    CurvatureRoot,
    Evaluation,
    LossKind,
    Stiffness,
    Targets,
    typical_length,
)
from .profiles import ErrorLoss, MarginLoss, polynomial_profile


class NamedLoss(str, LossKind):
    """A loss that is also its name, so `data.loss == "square"` works. Files hold just the name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Square(NamedLoss, CoreLoss):
    """½‖y − f‖²."""

    formula = _core.Loss.square
    is_regression = is_quadratic = curves_everywhere = True
    length = None

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        return CurvatureRoot.of_diagonal(np.ones(f.shape))

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        error = typical_length(y - f)
        return Stiffness(1.0, error, error)


class Logistic(NamedLoss, CoreLoss):
    """log(1 + e^(−yf)), summed over the outputs."""

    formula = _core.Loss.logistic
    targets = Targets.SIGNS
    curves_everywhere = has_exponential_tail = True

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        from scipy.special import expit

        return CurvatureRoot.of_diagonal(expit(f) * expit(-f))

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        return Stiffness(0.25, math.sqrt(f.shape[1]), CONFIDENT_MARGIN)


class Softmax(NamedLoss, CoreLoss):
    """The cross-entropy −log p(y), for the probabilities p = softmax(f)."""

    formula = _core.Loss.softmax
    targets, takes_columns = Targets.CLASSES, False
    curves_everywhere = has_exponential_tail = True

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        """The curvature diag(p) − ppᵀ has the factor diag(√p) − p√pᵀ."""
        from scipy.special import softmax

        p = softmax(f, axis=1)
        roots = CurvatureRoot.of_diagonal(p).divisors
        return CurvatureRoot(roots[:, None] * (np.eye(p.shape[1]) - p[:, :, None]), roots)

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        return Stiffness(0.5, 1.0, CONFIDENT_MARGIN)


class Correlation(NamedLoss, CoreLoss):
    """1 − yf, for any numbers y."""

    formula = _core.Loss.correlation
    is_linear, is_bounded_below, takes_columns = True, False, False

    def why_no_fisher(self) -> str:
        return "is linear"

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        return CurvatureRoot.of_diagonal(np.zeros(f.shape))

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        return Stiffness(0.0, float(np.abs(y).max()), CONFIDENT_MARGIN)


class Hinge(NamedLoss, MarginLoss):
    """max(0, 1 − yf)."""

    kinked = True

    @cached_property
    def profile(self) -> _core.LossProfile:
        return polynomial_profile([1.0], 1.0, [[0, -1], [0, 0]])


class Exponential(NamedLoss, MarginLoss):
    """e^(−yf)."""

    curves_everywhere = has_exponential_tail = True

    @cached_property
    def profile(self) -> _core.LossProfile:
        return _core.LossProfile.exponential()


class Absolute(NamedLoss, ErrorLoss):
    """|y − f|."""

    kinked, length = True, None

    @cached_property
    def profile(self) -> _core.LossProfile:
        return polynomial_profile([0.0], 0.0, [[0, -1], [0, 1]])


class SoftMin(NamedLoss):
    """L = log mean e^(−yf), which is minus a smooth minimum of the margins."""

    targets = Targets.SIGNS
    takes_columns = is_bounded_below = is_mean = False

    def evaluate(self, f: Floats, y: Floats, weights: Floats | None) -> Evaluation:
        shares = np.ones(f.shape) if weights is None else weights[:, None]
        if not shares.any():
            return Evaluation(np.zeros(f.shape), 0.0, 0.0)
        # Measured from the least margin that counts, no exponent is positive.
        margins = np.where(shares > 0, y * f, np.inf)
        least = margins.min()
        terms = shares * np.exp(least - margins)
        total, weight = terms.sum(), shares.sum()
        accuracy = shares[(f > 0) == (y > 0)].sum() / weight
        loss = np.log(total / weight) - least
        return Evaluation(y * terms * (len(f) / total), float(loss), float(accuracy))

    def couples_samples(self, y: Floats) -> bool:
        return True

    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        raise ValueError(f"under the {self} loss a sample has no curvature of its own")

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        # The curvature is a variance over the samples, which is at most one sample's own H(x, x).
        return Stiffness(1.0, 1.0, CONFIDENT_MARGIN)


SQUARE, CORRELATION = Square("square"), Correlation("correlation")
LOSSES: dict[str, LossKind] = {
    str(loss): loss
    for loss in (
        SQUARE,
        Logistic("logistic"),
        Softmax("softmax"),
        CORRELATION,
        Hinge("hinge"),
        Exponential("exponential"),
        Absolute("absolute"),
        SoftMin("soft_min"),
    )
}
