"""A population of two centred Gaussian classes that differ only in their variance."""

import math

from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ..losses import LossLike
from .population import Population, checked_dim, population_loss


@stored_as("TwoGaussians")
class TwoGaussians(Population):
    """The population in which y = ±1 with equal probability, and y sets the variance of x.

    The first `informative` coordinates of x are N(0, (1 + y·delta)²), and the rest are N(0, 1). All
    are independent, given y.

    Args:
        dim: The dimension d of the inputs. For `rf.reduced` it may be inf.
        delta: How much the classes differ, from −1 to 1.
        informative: The number of coordinates that depend on y; by default all. With dim=inf it is
            their share, between 0 and 1.
        loss: As for `Dataset`.
    """

    delta: float
    informative: float

    def __init__(
        self,
        dim: float,
        delta: float,
        *,
        informative: float | None = None,
        loss: LossLike = "square",
    ) -> None:
        dim = checked_dim(dim)
        if not abs(check.real("delta", delta)) <= 1:
            raise ValueError(f"delta must lie between −1 and 1, not {delta}")
        if math.isinf(dim):
            informative = 1.0 if informative is None else check.positive("informative", informative)
            if informative > 1:
                raise ValueError(f"with dim=inf, informative is a share up to 1, not {informative}")
        else:
            informative = (
                dim if informative is None else check.integer("informative", informative, 1, dim)
            )
        self._set(dim=dim, delta=float(delta), informative=informative, loss=population_loss(loss))

    def _draw(self, samples: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, samples, self.dim)
        y = _core.normals(seed, True, number, samples, 1, signs=True)
        X[:, : int(self.informative)] *= 1 + self.delta * y
        return X, y[:, 0]

    def __repr__(self) -> str:
        options = f"informative={self.informative:g}, loss={self.loss!r}"
        return f"TwoGaussians({self.dim}, {self.delta:g}, {options})"
