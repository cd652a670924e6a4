"""Two classes that differ in their variance alone."""

import math

from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ..dataset import LOSSES
from .base import Population, dimension


@stored_as("TwoGaussians")
class TwoGaussians(Population):
    """y = ±1, and x ~ N(0, (1 + y·delta)² I) on the first `informative` axes; N(0, I) on the rest.

    For `rf.reduced`, `dim` may be inf, and `informative` is then a share between 0 and 1.
    """

    delta: float
    informative: float

    def __init__(
        self, dim: float, delta: float, *, informative: float | None = None, loss: str = "square"
    ) -> None:
        dim = dimension(dim)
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
        loss = check.one_of("loss", loss, LOSSES)
        self._set(dim=dim, delta=float(delta), informative=informative, loss=loss)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim)
        y = _core.normals(seed, True, number, rows, 1, signs=True)
        X[:, : int(self.informative)] *= 1 + self.delta * y
        return X, y[:, 0]

    def __repr__(self) -> str:
        options = f"informative={self.informative:g}, loss={self.loss!r}"
        return f"TwoGaussians({self.dim}, {self.delta:g}, {options})"
