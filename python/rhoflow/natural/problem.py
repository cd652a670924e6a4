"""The linear system of a natural step, (S + δ) x = v with S = (N/α²) G.

Vectors here hold the trainable entries of theta times √mass, in which S is symmetric.
"""

from functools import cached_property

import numpy as np

from .._checks import Floats
from ..dataset import Dataset
from ..jacobian import inner_gradients, pull_back
from ..kernels.finite import FiniteKernel
from ..network import Network
from ..objectives import Data, objective_of
from ..objectives.base import Linear

_ENTRIES_AT_ONCE = 2**18
_LEAST_CHANCE = 1e-200


class Problem:
    """`residuals`, (n, c), may stand in for the loss's own."""

    def __init__(self, net: Network, data: Data, residuals: Floats | None = None) -> None:
        self.objective = objective_of(net, data)
        self.net, self.data, self.given = net, data, residuals
        self.rows: Dataset | None = (
            getattr(self.objective, "data", None) if self.objective.rows else None
        )
        self.moving, self.roots = net._by_column(net._rates()) > 0, np.sqrt(net.mass)[:, None]
        self.size = net.width * int(self.moving.sum())

    def packed(self, theta: Floats) -> Floats:
        return np.asarray(self.roots * theta[:, self.moving]).ravel()

    def unpacked(self, vector: Floats) -> Floats:
        theta = np.zeros_like(self.net.theta)
        theta[:, self.moving] = vector.reshape(self.net.width, -1) / self.roots
        return theta

    @cached_property
    def velocity(self) -> Floats:
        return (
            self.packed(self.objective.velocity(self.net))
            if self.given is None
            else self.pulled(self.given)
        )

    def pulled(self, residuals: Floats) -> Floats:
        return self.packed(pull_back(self.net, self.X, residuals, inner=any(self.net._rates()[1:])))

    def product(self, vector: Floats) -> Floats:
        """S times it."""
        return -self.packed(self._change(self.unpacked(vector)))

    @cached_property
    def _change(self) -> Linear:
        return self.objective.velocity_change(self.net, whole=False)

    @cached_property
    def X(self) -> Floats:
        assert self.rows is not None
        return self.rows.X.astype(float, copy=False)

    @cached_property
    def predictions(self) -> Floats:
        return self.net._predict(self.X).reshape(len(self.X), -1)

    @cached_property
    def root_of_loss(self) -> tuple[Floats | None, Floats]:
        """R, (n, c, c), with R Rᵀ = ∂²ℓ/∂f², or None for the identity; and R⁻¹u."""
        from scipy.special import expit, softmax

        assert self.rows is not None
        f = self.predictions
        u = self.rows._residuals(self.net, f)[0] if self.given is None else self.given
        if self.data.loss == "square":
            return None, u
        if self.data.loss == "logistic":
            roots = np.sqrt(np.maximum(expit(f) * expit(-f), _LEAST_CHANCE))
            return roots[:, :, None], u / roots
        chances = np.maximum(softmax(f, axis=1), _LEAST_CHANCE)
        roots = np.sqrt(chances)
        return (np.eye(f.shape[1]) - chances[:, :, None]) * roots[:, None], u / roots

    def in_parameters(self) -> Floats:
        """S, in its lower triangle at least, in Fortran's order."""
        from scipy.linalg.blas import dsyrk

        matrix = np.zeros((self.size, self.size), order="F")
        if self.rows is None:
            for k in range(self.size):
                matrix[:, k] = self.product(np.eye(1, self.size, k)[0])
            return matrix
        count = max(_ENTRIES_AT_ONCE // self.size, 256) // (self.net.outputs or 1) + 1
        for first in range(0, len(self.X), count):
            jacobian = self._jacobian(slice(first, first + count))
            matrix = dsyrk(1 / len(self.X), jacobian.T, 1.0, matrix, lower=True, overwrite_c=True)
        return matrix

    def in_samples(self) -> Floats:
        """Rᵀ H R/n, which has the eigenvalues of S apart from zeros."""
        H, R = (
            FiniteKernel(self.net, self.net._rates()).matrix(self.X, self.X),
            self.root_of_loss[0],
        )
        for _ in range(2 * (R is not None)):
            assert R is not None
            H = (R.mT @ H.reshape(*R.shape[:2], -1)).reshape(H.shape).T
        H /= len(self.X)
        return H if H.flags.f_contiguous else H.T

    def _jacobian(self, rows: slice) -> Floats:
        """Rᵀ ∇σ*, packed, with a row for each sample and output."""
        net, X, outputs = self.net, self.X[rows], self.net.outputs or 1
        R = np.eye(outputs)[None] if self.data.loss == "square" else self.root_of_loss[0][rows]  # type: ignore[index]
        jacobian = np.empty((len(X), outputs, net.width, int(self.moving.sum())))
        start = outputs * bool(self.moving[0])
        if start:
            jacobian[..., :start] = (net._unit_values(X) * self.roots.T)[:, None, :, None] * R.mT[
                :, :, None
            ]
        if self.moving[outputs:].any():
            inner, weights = inner_gradients(net, X), R.mT @ (self.roots * net.theta[:, :outputs]).T
            inner = inner if self.moving[outputs:].all() else inner[..., self.moving[outputs:]]
            np.multiply(weights[..., None], inner[:, None], out=jacobian[..., start:])
        return jacobian.reshape(-1, self.size)


def check_network(net: Network, data: Data) -> None:
    if data.loss == "correlation":
        raise ValueError("the correlation loss has no Fisher matrix, and so no natural gradient")
    if not net.mass.all():
        raise ValueError(
            f"mass must be positive for a natural step, but is 0 at row {net.mass.argmin()}"
        )


def kernel_scale(net: Network, data: Data) -> float:
    """The mean of H(x, x) over a few rows, which is about the trace of S."""
    rows = data if isinstance(data, Dataset) else data._probe
    X = rows.X[:: -(-len(rows) * (net.outputs or 1) // 64)].astype(float)
    scale = float(FiniteKernel(net, net._rates()).matrix(X, X).diagonal().mean())
    if not np.isfinite(scale):
        raise ValueError("the network overflows on this data; scale the data")
    return scale or 1.0
