"""Units a φ(x, w) that are not functions of w·x + b."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.arrays import bands
from ..._base.checks import Floats
from ..._base.native import NativeActivation
from ..._base.stored import stored_as
from .interface import NonRidge

_ENTRIES_AT_ONCE = 2**20


@stored_as("Radial")
class Radial(NonRidge):
    """The Gaussian unit exp(−‖x − w‖² / (2 scale²)), centred at w. It has no bias."""

    scale: float

    def __init__(self, scale: float = 1.0) -> None:
        self._set(scale=check.positive("scale", scale))

    @property
    def is_bounded(self) -> bool:
        return True

    def unit_values(self, X: Floats, W: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        return np.asarray(np.exp(-cdist(X, W, "sqeuclidean") / (2 * self.scale**2)))

    def inner_gradients(self, X: Floats, W: Floats) -> Floats:
        return np.asarray(self.unit_values(X, W)[:, :, None] * (X[:, None] - W) / self.scale**2)

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        return make(_core.Function.__members__["_radial"], self.scale)

    def __repr__(self) -> str:
        return f"Radial({self.scale:g})"


@stored_as("Unit")
class Unit(NonRidge):
    """A unit of your own, φ(x, w), in vectorised Python. It has no bias; put one in w.

    Args:
        value: (X, W) of shapes (n, d) and (N, p) → φ of shape (n, N).
        gradient: (X, W) → ∂φ/∂w, of shape (n, N, p).
        dim: d, if it is not p.
    """

    value: Callable[[Floats, Floats], ArrayLike]
    gradient: Callable[[Floats, Floats], ArrayLike]
    dim: int | None

    def __init__(
        self,
        value: Callable[[Floats, Floats], ArrayLike],
        gradient: Callable[[Floats, Floats], ArrayLike],
        *,
        dim: int | None = None,
    ) -> None:
        self._set(
            value=check.function("value", value),
            gradient=check.function("gradient", gradient),
            dim=None if dim is None else check.integer("dim", dim),
        )

    def unit_values(self, X: Floats, W: Floats) -> Floats:
        return check.result("a Unit's value", self.value(X, W), (len(X), len(W)))

    def inner_gradients(self, X: Floats, W: Floats) -> Floats:
        return check.result("a Unit's gradient", self.gradient(X, W), (len(X), *W.shape))

    def _tiles(self, rows: int, W: Floats) -> Iterator[slice]:
        """Runs of rows whose gradients are small enough to hold."""
        return bands(rows, max(1, _ENTRIES_AT_ONCE // W.size))

    def weighted_sum(self, X: Floats, W: Floats, weights: Floats) -> Floats:
        """Σᵢ φ(x, wᵢ) weightsᵢ for each row."""
        tiles = self._tiles(len(X), W)
        return np.vstack(
            [np.einsum("ni,ic->nc", self.unit_values(X[t], W), weights) for t in tiles]
        )

    def pull_back(
        self, X: Floats, W: Floats, a: Floats, u: Floats, *, inner: bool = True
    ) -> Floats:
        """Σ u·∇(a φ) over the rows, with the columns of a and then of w."""
        along_a, along_w = np.zeros(a.shape), np.zeros(W.shape)
        for tile in self._tiles(len(X), W):
            along_a += np.einsum("ni,nc->ic", self.unit_values(X[tile], W), u[tile])
            if inner:
                pulled = np.einsum("nc,ic->ni", u[tile], a)
                along_w += np.einsum("ni,nip->ip", pulled, self.inner_gradients(X[tile], W))
        return np.hstack([along_a, along_w])

    def weighted_sum_change(self, X: Floats, W: Floats, weights: Floats, dW: Floats) -> Floats:
        """How `weighted_sum` changes as W moves along dW."""
        moves = (
            np.einsum("nip,ip->ni", self.inner_gradients(X[t], W), dW)
            for t in self._tiles(len(X), W)
        )
        return np.vstack([np.einsum("ni,ic->nc", move, weights) for move in moves])

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        return make(_core.Function.__members__["linear"])  # the core only moves these particles

    def __repr__(self) -> str:
        return f"Unit({getattr(self.value, '__name__', 'value')})"
