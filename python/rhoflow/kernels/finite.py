"""The tangent kernel and the NNGP kernel of a finite network, as sums over its particles."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.checks import Floats
from .._base.native import sized
from ..models.network import Network
from ..objectives.jacobian import inner_gradients, pull_back, push_forward
from .interface import Kernel, Product

_FEATURES_AT_ONCE = 2**19  # numbers in one array of features, which is 4 MB in float64
_ACTIVATION_COST = 16  # of evaluating σ once, in multiply-adds


class FiniteKernel(Kernel):
    """The kernel of a `Network`: H(x, z) = Σᵢ mᵢ ∇σ*(x; θᵢ)·∇σ*(z; θᵢ).

    With None for `rates` it is the NNGP kernel Σᵢ mᵢ σ*(x; θᵢ) σ*(z; θᵢ). That, like the terms of w
    and b in H, holds products of two entries of a, and so couples the outputs.
    """

    def __init__(self, net: Network, rates: tuple[float, ...] | None) -> None:
        self.template, self.rates, self.coupled_outputs = net, rates, net.outputs or 1

    def dtype(self, X: Floats) -> np.dtype[Any]:
        return self.template.dtype

    def matrix(self, X: Floats, Z: Floats) -> Floats:
        net = self.template
        x = X.astype(net.dtype, copy=False)
        z = x if Z is X else Z.astype(net.dtype, copy=False)
        if not net.activation.ridge:
            return self._unit_matrix(x, z)
        fill = sized("finite_kernel", net.dtype.itemsize)
        roots = np.sqrt(net.mass, dtype=net.dtype)
        # The NNGP kernel is the tangent kernel's term of b, with σ in place of its slope σ′.
        gains, slopes = self.rates or (0, 0, 1), self.rates is not None
        matrix: Floats = net.with_native_activation(
            lambda sigma: fill(
                net.theta, roots, self.coupled_outputs, net.has_bias, sigma, gains, slopes, x, z
            )
        )
        return matrix

    def product(self, X: Floats, Z: Floats) -> Product:
        """Multiply by H as J(Jᵀv), with the masses and rates between. `rates` must not be None."""
        assert self.rates is not None
        net, inner = self.template, any(self.rates[1:])
        # `pull_back` takes a mean over the samples, which the factor len(Z) turns into a sum.
        gains = len(Z) * net.layout.by_column(self.rates)

        def times(vector: Floats) -> Floats:
            direction = pull_back(net, Z, vector.reshape(len(Z), -1), inner=inner)
            direction *= gains
            return push_forward(net, X, direction).ravel()

        return lambda vectors: np.array([times(vector) for vector in vectors.T]).T

    def costs(self, x_samples: int, z_samples: int) -> tuple[float, float]:
        width, parameters = self.template.theta.shape
        matrix_cost = x_samples * z_samples * width * (1 + self.coupled_outputs**2)
        return matrix_cost, 2.0 * (x_samples + z_samples) * width * (parameters + _ACTIVATION_COST)

    def _unit_matrix(self, X: Floats, Z: Floats) -> Floats:
        """The matrix for units that are not ridges, which the core does not handle.

        It is summed in NumPy, for a few particles and a band of rows at a time. Of a symmetric
        matrix only the upper triangle is summed, and is then mirrored.
        """
        net, outputs = self.template, self.coupled_outputs
        matrix = np.zeros((len(X), outputs, len(Z), outputs), net.dtype)
        w_columns = net.w.shape[1]
        count = max(8, _FEATURES_AT_ONCE // (max(len(X), len(Z)) * w_columns))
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
        if Z is X:
            for row in range(1, len(matrix)):
                matrix[row, :row] = matrix[:row, row]
        return matrix

    def _terms(
        self, net: Network, X: Floats, Z: Floats
    ) -> Iterator[tuple[tuple[int, int], Floats, Floats]]:
        """Yield the kernel's terms, each as a pair of outputs and two matrices of features.

        The term adds left·rightᵀ to the (n, m) entries that belong to that pair of outputs.
        """
        left, right = net.unit_values(X), net.unit_values(Z)
        outputs, rate = self.coupled_outputs, 1.0
        if self.rates is not None:
            a_rate, rate = self.rates[:2]
            if a_rate:
                for c in range(outputs):
                    yield (c, c), left * (a_rate * net.mass), right
            if not rate:
                return
            left, right = inner_gradients(net, X), inner_gradients(net, Z)
        a = net.a_matrix
        for c, other in np.ndindex(outputs, outputs):
            weights = (rate * net.mass * a[:, c] * a[:, other]).reshape(-1, *[1] * (left.ndim - 2))
            yield (c, other), (left * weights).reshape(len(X), -1), right.reshape(len(Z), -1)
