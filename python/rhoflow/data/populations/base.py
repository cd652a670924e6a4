"""What every population offers: samples, drawn in numbered blocks."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.immutable import Immutable, changed
from ...models.network import Network
from ..dataset import Dataset

_FIXED_ROWS = 16_384


class Population(Immutable):
    """With the logistic loss, y is the sign of the target; with softmax, its largest output."""

    dim: int
    loss: str

    def sample(self, n: int, *, seed: int | None = None) -> Dataset:
        """n independent rows."""
        n = check.integer("n", n)
        check.fits_in_memory(
            f"a sample of {n:,} rows", 24.0 * n * self._finite_dim(), "sgd draws its own"
        )
        return self.sample_block(n, check.seed(seed), 0)

    def sample_block(self, rows: int, seed: int, number: int) -> Dataset:
        self._finite_dim()
        X, y = self._draw(rows, seed, number)
        # Our own inputs are finite and no one else's, so one column is enough to check and copy.
        names = tuple(f"x{k + 1}" for k in range(self.dim))
        return changed(Dataset(X[:, :1], y, loss=self.loss), X=X, feature_names=names)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        raise NotImplementedError

    def with_all_classes(self, rows: Dataset, net: Network) -> Dataset:
        """These rows of it, with the classes of the whole."""
        return rows.with_classes_of(self.scoring_sample, net) if self.loss == "softmax" else rows

    def with_classes_of(self, other: Dataset, net: Network) -> Self:
        """With the other's classes, for softmax."""
        return changed(self, scoring_sample=self.scoring_sample.with_classes_of(other, net))

    def _finite_dim(self) -> int:
        if math.isinf(self.dim):
            raise ValueError("a population with dim=inf is for the equations of rf.reduced alone")
        return self.dim

    def _labels(self, target: Floats, noise: float, seed: int, number: int) -> NDArray[Any]:
        if noise:
            normals = _core.normals(seed, True, number, len(target), target.size // len(target))
            target = target + noise * normals.reshape(target.shape)
        if self.loss == "softmax" and target.size > len(target):
            return np.asarray(target.argmax(axis=1))
        return np.where(target > 0, 1, -1) if self.loss in ("logistic", "softmax") else target

    @cached_property
    def scoring_sample(self) -> Dataset:
        """A sample that stands in for the population where nothing exact is needed, or known."""
        return self.sample_block(_FIXED_ROWS, 0, 2**64 - 1)

    @cached_property
    def probe_sample(self) -> Dataset:
        rows = self.sample_block(256, 0, 2**64 - 2)
        if self.loss != "softmax":
            return rows
        # So few rows may lack a rare class.
        return changed(
            rows,
            classes=self.scoring_sample.classes,
            fixed_classes=self.scoring_sample.fixed_classes,
        )


def dimension(dim: Any) -> Any:
    return math.inf if isinstance(dim, float) and dim == math.inf else check.integer("dim", dim)
