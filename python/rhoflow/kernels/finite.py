"""The kernels of a finite network."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.native import sized
from ..models.network import Network
from ..objectives.jacobian import inner_gradients, pull_back, push_forward
from .base import Kernel, Product

_FEATURES_AT_ONCE = 2**19


class FiniteKernel(Kernel):
    def __init__(self, net: Network, rates: tuple[float, ...] | None) -> None:
        self.like, self.rates, self.coupled = net, rates, net.outputs or 1

    def dtype(self, X: Floats) -> np.dtype[Any]:
        return self.like.dtype

    def matrix(self, X: Floats, Z: Floats) -> Floats:
        net = self.like
        x = X.astype(net.dtype, copy=False)
        z = x if Z is X else Z.astype(net.dtype, copy=False)
        if not net.activation.ridge:
            return self._unit_matrix(x, z)
        fill, roots = sized("finite_kernel", net.dtype.itemsize), np.sqrt(net.mass, dtype=net.dtype)
        gains, slopes = self.rates or (0, 0, 1), self.rates is not None
        matrix: Floats = net.with_native_activation(
            lambda sigma: fill(
                net.theta, roots, self.coupled, net.has_bias, sigma, gains, slopes, x, z
            )
        )
        return matrix

    def product(self, X: Floats, Z: Floats) -> Product:
        """H v = J (Jᵀ v), with the masses between."""
        assert self.rates is not None
        net, inner = self.like, any(self.rates[1:])
        gains = len(Z) * net.layout.by_column(self.rates)

        def times(vector: Floats) -> Floats:
            pulled = pull_back(net, Z, vector.reshape(len(Z), -1), inner=inner)
            pulled *= gains
            return push_forward(net, X, pulled).ravel()

        return lambda vectors: np.array([times(vector) for vector in vectors.T]).T

    def costs(self, rows: int, columns: int) -> tuple[float, float]:
        width, depth = self.like.theta.shape
        whole = rows * columns * width * (1 + self.coupled**2)
        return whole, 2.0 * (rows + columns) * width * (depth + 16)

    def _unit_matrix(self, X: Floats, Z: Floats) -> Floats:
        """In NumPy, a few particles and a band of rows at a time."""
        net, outputs = self.like, self.coupled
        matrix = np.zeros((len(X), outputs, len(Z), outputs), net.dtype)
        depth = net.w.shape[1]
        count = max(8, _FEATURES_AT_ONCE // (max(len(X), len(Z)) * depth))
        band = max(64, len(X) // 32)
        for first in range(0, net.width, count):
            some = net.moved_to(net.theta[first : first + count], net.mass[first : first + count])
            for (c, other), left, right in self._terms(some, X, Z):
                for top in range(0, len(X), band):
                    start = top if Z is X else 0
                    matrix[top : top + band, c, start:, other] += (
                        left[top : top + band] @ right[start:].T
                    )
        matrix = matrix.reshape(len(X) * outputs, -1)
        for row in range(1, len(matrix) if Z is X else 0):
            matrix[row, :row] = matrix[:row, row]
        return matrix

    def _terms(
        self, net: Network, X: Floats, Z: Floats
    ) -> Iterator[tuple[tuple[int, int], Floats, Floats]]:
        """Pairs of outputs, each with features of X and of Z whose product adds to its entries."""
        left, right = net.unit_values(X), net.unit_values(Z)
        rate = 1.0
        if self.rates is not None:
            rate = self.rates[1]
            for c in range(self.coupled if self.rates[0] else 0):
                yield (c, c), left * (self.rates[0] * net.mass), right
            if rate:
                left, right = inner_gradients(net, X), inner_gradients(net, Z)
        a = net.a_matrix
        for c, other in np.ndindex(self.coupled * bool(rate), self.coupled):
            weights = (rate * net.mass * a[:, c] * a[:, other]).reshape(-1, *[1] * (left.ndim - 2))
            yield (c, other), (left * weights).reshape(len(X), -1), right.reshape(len(Z), -1)
