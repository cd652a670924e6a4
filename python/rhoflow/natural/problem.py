"""The linear system of a natural step, (S + δ) x = v with S = (N/α²) G.

Vectors here hold the trainable entries of theta times √mass, in which S is symmetric.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import bands
from .._base.checks import Floats
from ..data.dataset import Dataset
from ..kernels.finite import FiniteKernel
from ..models.network import Network, checked_network
from ..objectives import Data, Derivative, objective_of
from ..objectives.interface import LinearMap
from ..objectives.jacobian import inner_gradients, pull_back, with_ones

_ENTRIES_AT_ONCE = 2**22
_LEAST_CHANCE = 1e-200
_GOLDEN = (5**0.5 - 1) / 2


class Problem:
    """`residuals`, (n, c), may stand in for the loss's own."""

    def __init__(self, net: Network, data: Data, residuals: Floats | None = None) -> None:
        self.objective = objective_of(net, data)
        self.net, self.data, self.given = net, data, residuals
        self.rows: Dataset | None = (
            getattr(self.objective, "data", None) if self.objective.samples else None
        )
        self.moving, self.roots = net.layout.trainable_columns, np.sqrt(net.mass)[:, None]
        self.size = net.width * int(self.moving.sum())
        self.chosen: NDArray[np.intp] | None = None

    def thin(self, count: int) -> None:
        """Has `in_parameters` take about this many rows, spread by the golden ratio."""
        if 2 * count <= len(self.X):
            self.chosen = np.sort(np.arange(count) * _GOLDEN % 1 * len(self.X)).astype(np.intp)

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
        return self.packed(
            pull_back(self.net, self.X, residuals, inner=any(self.net.layout.rates()[1:]))
        )

    def product(self, vector: Floats) -> Floats:
        """S times it."""
        return -self.packed(self._change(self.unpacked(vector)))

    @cached_property
    def _change(self) -> LinearMap:
        return self.objective.velocity_change(self.net, Derivative.GAUSS_NEWTON)

    @cached_property
    def X(self) -> Floats:
        assert self.rows is not None
        return self.rows.X.astype(float, copy=False)

    @cached_property
    def predictions(self) -> Floats:
        return self.net.predict_unchecked(self.X).reshape(len(self.X), -1)

    @cached_property
    def _chances(self) -> Floats:
        """The classes' under the model; for the logistic loss, the product of the two."""
        from scipy.special import expit, softmax

        f = self.predictions
        return np.asarray(
            np.maximum(
                expit(f) * expit(-f) if self.data.loss == "logistic" else softmax(f, axis=1),
                _LEAST_CHANCE,
            )
        )

    @cached_property
    def root_of_loss(self) -> Floats | None:
        """R, (n, c, c), with R Rᵀ = ∂²ℓ/∂f²; None for the identity."""
        if self.data.loss == "square":
            return None
        chances = self._chances[:, :, None]
        return np.sqrt(chances.mT) * (
            np.eye(chances.shape[1]) - (self.data.loss == "softmax") * chances
        )

    def residuals_of(self, net: Network) -> Floats:
        assert self.rows is not None
        return self.rows.residuals(
            net, self.predictions if net is self.net else net.predict_unchecked(self.X)
        )[0]

    def over_root(self, residuals: Floats | None) -> Floats:
        """R⁻¹u, for these residuals or the problem's own."""
        u = self.given if residuals is None else residuals
        u = self.residuals_of(self.net) if u is None else u
        return u if self.data.loss == "square" else u / np.sqrt(self._chances)

    def in_parameters(self) -> Floats:
        """S, in its lower triangle at least, in Fortran's order."""
        if self.rows is None:
            return np.array([self.product(unit) for unit in np.eye(self.size)]).T
        per_row = self.net.theta.size if not self.net.activation.ridge else 2 * self.net.width
        count = max(_ENTRIES_AT_ONCE // per_row // (self.net.outputs or 1), 256)
        rows = np.arange(len(self.X)) if self.chosen is None else self.chosen
        parts = (self._factors(rows[band]) for band in bands(len(rows), count))
        matrix = _core.fisher_matrix(*next(parts))
        for factors in parts:
            matrix += _core.fisher_matrix(*factors)
        matrix /= len(rows)
        return matrix.T

    def in_samples(self) -> Floats:
        """Rᵀ H R/n, which has the eigenvalues of S apart from zeros."""
        H = FiniteKernel(self.net, self.net.layout.rates()).matrix(self.X, self.X)
        R = self.root_of_loss
        for _ in range(2 * (R is not None)):
            assert R is not None
            H = (R.mT @ H.reshape(*R.shape[:2], -1)).reshape(H.shape).T
        H /= len(self.X)
        return H if H.flags.f_contiguous else H.T

    def _factors(self, rows: NDArray[np.intp]) -> tuple[Floats, Floats, NDArray[np.intp]]:
        """Rᵀ ∇σ*, with a row for each sample and output, as `_core.fisher_matrix` takes it."""
        net, X, outputs = self.net, self.X[rows], self.net.outputs or 1
        (width, depth), R = net.theta.shape, self.root_of_loss
        turned = np.broadcast_to(
            np.eye(outputs) if R is None else R[rows].mT, (len(X), outputs, outputs)
        )
        weights = np.einsum("nkc,ic->nki", turned, self.roots * net.theta[:, :outputs])
        unit, column = np.arange(width)[:, None], np.arange(depth)
        if net.activation.ridge:  # an inner weight's entry is a unit's slope times an input
            inputs = with_ones(net, X)
            z = _core.product(inputs, net.theta[:, outputs:].T)
            values, inner, places = net.activation(z), weights * net.activation(z, 1)[:, None], unit
        else:
            inputs, values = np.ones((len(X), depth - outputs)), net.unit_values(X)
            inner = weights[..., None] * inner_gradients(net, X)[:, None]
            places = unit * (depth - outputs) + column - outputs
        left, right = (
            _beside(values * self.roots.T, inner.reshape(len(X), outputs, -1)),
            _beside(inputs, turned),
        )
        others = np.where(column < outputs, inputs.shape[1] + column, column - outputs)
        pairs = np.stack(
            np.broadcast_arrays(np.where(column < outputs, unit, width + places), others), axis=2
        )
        return left, right, pairs[:, self.moving].reshape(-1, 2)


def _beside(shared: Floats, own: Floats) -> Floats:
    """A row for each sample and output: the sample's `shared` entries, and then its `own`."""
    spread = np.broadcast_to(shared[:, None], (*own.shape[:2], shared.shape[1]))
    return np.concatenate([spread, own], axis=2).reshape(own.shape[0] * own.shape[1], -1)


def check_network(net: Network, data: Data) -> None:
    checked_network("net", net)
    if data.loss == "correlation":
        raise ValueError("the correlation loss has no Fisher matrix, and so no natural gradient")
    if not net.mass.all():
        raise ValueError(
            f"mass must be positive for a natural step, but is 0 at row {net.mass.argmin()}"
        )


def kernel_scale(net: Network, data: Data) -> float:
    """The mean of H(x, x) over a few rows, which is about the trace of S."""
    rows = data.probe_sample
    X = rows.X[:: -(-len(rows) * (net.outputs or 1) // 64)].astype(float)
    scale = float(FiniteKernel(net, net.layout.rates()).matrix(X, X).diagonal().mean())
    if not np.isfinite(scale):
        raise ValueError("the network overflows on this data; scale the data")
    return scale or 1.0
