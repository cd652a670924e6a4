"""Units φ(x, w) that are not functions of w·x + b: the radial unit, and the user's own."""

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

_ENTRIES_AT_ONCE = 2**20  # of the array ∂φ/∂w, (n, N, p), so that a tile takes about 8 MB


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
    """A unit φ(x, w) of your own, written in vectorised Python.

    It has no separate bias. If it needs one, make that an entry of w.

    Args:
        value: `value(X, W)` takes n inputs, (n, d), and the weights of N particles, (N, p). It
            returns φ for each pair, (n, N).
        gradient: `gradient(X, W)` returns ∂φ/∂w for each pair, (n, N, p).
        dim: The dimension d of the inputs, if it differs from the length p of w.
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

    def _tiles(self, samples: int, W: Floats) -> Iterator[slice]:
        """Slices of the samples, each short enough for its gradients to be held at once."""
        return bands(samples, max(1, _ENTRIES_AT_ONCE // W.size))

    def weighted_sum(self, X: Floats, W: Floats, weights: Floats) -> Floats:
        """Σᵢ φ(x, wᵢ) weightsᵢ for each row x of X, (n, c). `weights` has the shape (N, c)."""
        tiles = self._tiles(len(X), W)
        return np.vstack(
            [np.einsum("ni,ic->nc", self.unit_values(X[t], W), weights) for t in tiles]
        )

    def pull_back(
        self, X: Floats, W: Floats, a: Floats, u: Floats, *, inner: bool = True
    ) -> Floats:
        """The sum over the samples of the gradient of u·a φ(x, w), for each particle.

        Args:
            X: The inputs, (n, d).
            W: The particles' inner weights, (N, p).
            a: Their output weights, (N, c).
            u: A vector for each sample, such as its residual, (n, c).
            inner: Whether the gradient in w is needed. If it is not, its columns are left 0.

        Returns:
            The gradients, (N, c + p), with the columns of a and then those of w.
        """
        along_a, along_w = np.zeros(a.shape), np.zeros(W.shape)
        for tile in self._tiles(len(X), W):
            along_a += np.einsum("ni,nc->ic", self.unit_values(X[tile], W), u[tile])
            if inner:
                u_dot_a = np.einsum("nc,ic->ni", u[tile], a)
                along_w += np.einsum("ni,nip->ip", u_dot_a, self.inner_gradients(X[tile], W))
        return np.hstack([along_a, along_w])

    def weighted_sum_change(self, X: Floats, W: Floats, weights: Floats, dW: Floats) -> Floats:
        """The derivative of `weighted_sum` as W moves in the direction dW, (n, c)."""
        moves = (
            np.einsum("nip,ip->ni", self.inner_gradients(X[t], W), dW)
            for t in self._tiles(len(X), W)
        )
        return np.vstack([np.einsum("ni,ic->nc", move, weights) for move in moves])

    def _native(self, make: type[NativeActivation]) -> NativeActivation:
        # The core moves these particles but never evaluates their unit, so any function will do.
        return make(_core.Function.__members__["linear"])

    def __repr__(self) -> str:
        return f"Unit({getattr(self.value, '__name__', 'value')})"
