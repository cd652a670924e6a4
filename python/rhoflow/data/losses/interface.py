"""`LossKind`, the interface of a loss, and `CoreLoss`, the base of those that the core runs.

Here f and y are the predictions and the targets of m samples, in float64. Both are (m, c), except
that y is (m, 1) where it holds the numbers of classes.
"""

import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ... import _core
from ..._base.arrays import rms
from ..._base.checks import Floats
from ..._base.immutable import Immutable, attributes_of

CONFIDENT_MARGIN = 4.0  # how far a classifier's predictions are taken to move
# The way that the predictions must move is cut into this many steps, over which the slope of u is
# measured. A kink then counts as a bend of one step's width, which bounds SGD's chatter around it.
_SECANTS = 16
_LEAST_CURVATURE = 1e-200  # so that a residual can be divided by its root


class Targets(Enum):
    """What a loss takes for y."""

    NUMBERS = auto()
    SIGNS = auto()  # ±1 for each output
    CLASSES = auto()  # one label for each sample


class Evaluation(NamedTuple):
    """A loss at given predictions.

    Attributes:
        residuals: u = −m ∂L/∂f, (m, c). For a mean over the samples that is −∂ℓ/∂f times a weight.
        loss: L.
        accuracy: The share of right answers, which means nothing for a regression.
    """

    residuals: Floats
    loss: float
    accuracy: float


class Stiffness(NamedTuple):
    """The sizes from which SGD's default step is chosen.

    Attributes:
        curvature: The largest ℓ″ that training will meet.
        residual: The typical length of u.
        needed_change: How far training must move the predictions.
    """

    curvature: float
    residual: float
    needed_change: float


class CurvatureRoot(NamedTuple):
    """A factor of each sample's curvature.

    Attributes:
        matrices: R with RRᵀ = ∂²ℓ/∂f², (m, c, c).
        divisors: Numbers, (m, c), for which z = u / divisors solves Rz = u for any residual u.
    """

    matrices: Floats
    divisors: Floats

    @classmethod
    def of_diagonal(cls, curvatures: Floats) -> "CurvatureRoot":
        """The factor of the diagonal matrices with these entries, (m, c)."""
        roots = np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
        return cls(roots[:, None] * np.eye(roots.shape[1]), roots)


class LossKind(ABC):
    """What the dynamics ask of any loss. Its `str` is the name by which messages call it.

    A subclass gives `evaluate` and `curvature_root`, and overrides the attributes that differ.

    Attributes:
        targets: What y holds.
        takes_columns: Whether y may have a column for each of several outputs.
        is_regression: Whether f is meant to come near y, and so has y's units.
        is_quadratic: Whether it is ½‖y − f‖², for which there are many closed forms.
        is_linear: Whether it is 1 − yf, whose residual does not depend on f.
        is_bounded_below: False if training can lower it for ever.
        is_non_negative: Whether it is known never to fall below 0.
        is_convex: Whether it is known to be convex in f.
        curves_everywhere: Whether every residual is in the range of the curvature, because that
            vanishes nowhere. The linear systems that work in the space of the samples need this.
        has_exponential_tail: Whether ℓ″ ≤ |u|, and ℓ falls for ever with a right answer's margin.
        kinked: Whether the residual jumps anywhere.
        length: The distance in f over which it bends, or None if that is the targets' own size.
        is_mean: False if L is known to be no mean over samples. One sample then says nothing of
            its gradient, and samples do not estimate it on a population without bias.
    """

    targets: ClassVar[Targets] = Targets.NUMBERS
    takes_columns: ClassVar[bool] = True
    is_regression: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    is_bounded_below: ClassVar[bool] = True
    curves_everywhere: ClassVar[bool] = False
    has_exponential_tail: ClassVar[bool] = False
    is_mean: ClassVar[bool] = True

    @property
    def takes_classes(self) -> bool:
        return self.targets is Targets.CLASSES

    @property
    def is_non_negative(self) -> bool:
        return self.is_bounded_below

    @property
    def is_convex(self) -> bool:
        return True

    @property
    def kinked(self) -> bool:
        return False

    @property
    def length(self) -> float | None:
        return 1.0

    @abstractmethod
    def evaluate(self, f: Floats, y: Floats, weights: Floats | None) -> Evaluation:
        """The residuals and the scores. `weights`, (m,), multiply the samples' losses."""

    @abstractmethod
    def curvature_root(self, f: Floats, y: Floats) -> CurvatureRoot:
        """The factor of each sample's ∂²ℓ/∂f². It needs `why_no_fisher` to give None."""

    def couples_samples(self, y: Floats) -> bool:
        """Whether L on these targets may be other than a mean of each sample's own loss."""
        return False

    def why_no_fisher(self) -> str | None:
        """What rules out a natural gradient, as a predicate such as "is not convex"; or None."""
        if self.kinked:
            return "has a kink"
        return None if self.is_convex else "is not convex"

    def rounded(self, width: float) -> "LossKind":
        """This loss with any kink rounded off within `width` of it, for a flow to follow.

        A prediction can slide along a kink, where time steps would chatter. Under the rounded loss
        it stays within `width` of the kink, and the flow tends to the true one as `width` falls.
        """
        return self

    def blow_up_note(self) -> str:
        """A sentence for the message of a blow-up, if the loss itself may be its cause."""
        return ""

    def stiffness(self, f: Floats, y: Floats) -> Stiffness:
        """Measure how fast u changes as each prediction moves downhill from f."""
        needed = CONFIDENT_MARGIN
        if self.is_regression:
            needed = max(rms(y - f), rms(y)) or self.length or 1.0
        u = self.evaluate(f, y, None).residuals
        step = needed / _SECANTS
        way = [f + k * step * np.sign(u) for k in range(-1, _SECANTS + 1)]
        changes = np.diff([self.evaluate(point, y, None).residuals for point in way], axis=0)
        return Stiffness(float(np.abs(changes).max()) / step, typical_length(u), needed)


class CoreLoss(LossKind):
    """A loss that the core's kernels evaluate, so that no step calls Python."""

    @property
    @abstractmethod
    def formula(self) -> _core.Loss:
        """Which of the core's formulas it is."""

    @property
    def profile(self) -> _core.LossProfile | None:
        """The function of the error or of the margin, for the formulas that take one."""
        return None

    def native(self, X: Floats, y: Floats, weights: Floats | None) -> _core.Data:
        """The core's view of these samples under this loss."""
        return _core.Data(X, y, self.formula, self.profile, weights)

    def evaluate(self, f: Floats, y: Floats, weights: Floats | None) -> Evaluation:
        return Evaluation(*self.native(f, y, weights).residuals(f.shape[1]))


class LossWithParameters(Immutable):
    """A loss that is not known by its name alone. Two are equal if their attributes are."""

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return False
        ours, theirs = attributes_of(self), attributes_of(other)
        return all(np.array_equal(ours[name], theirs[name]) for name in ours)

    def __hash__(self) -> int:
        return hash(repr(self))


def typical_length(rows: Floats) -> float:
    """The root mean square length of the rows of a matrix."""
    return rms(rows) * math.sqrt(rows.shape[1])
