"""The linear system of a natural step, (S + δ) x = v with S = (N/α²) G.

G is the Fisher matrix, δ the damping and v the velocity. A packed vector holds the P trainable
entries of theta, particle by particle, each times the root of its particle's mass. S is symmetric
in those coordinates.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import bands
from .._base.checks import Floats
from ..data.dataset import Dataset
from ..data.losses import CurvatureRoot
from ..kernels.finite import FiniteKernel
from ..models.network import Network, checked_network
from ..objectives import Data, Derivative, objective_of
from ..objectives.interface import LinearMap
from ..objectives.jacobian import inner_gradients, pull_back, with_ones

_ENTRIES_AT_ONCE = 2**22  # in the factors of one band of samples, which is 32 MB
_GOLDEN = (5**0.5 - 1) / 2  # its multiples, modulo 1, spread evenly and with no period
_SCALE_ROWS = 64  # of the kernel matrix from which `kernel_scale` is taken


class Problem:
    """The matrix S and the right-hand side v of the natural step, at one network.

    Args:
        net: The network, in float64.
        data: A data set, or a population with exact formulas.
        residuals: Residuals, (n, c), to use in v in place of the loss's own, as a policy needs.

    Attributes:
        dataset: The samples that the objective averages over; None if it uses formulas.
        root_masses: √mass for each particle, (N, 1).
        size: The length P of a packed vector.
        matrix_samples: The samples that `parameter_matrix` uses; None for all of them.
    """

    def __init__(self, net: Network, data: Data, residuals: Floats | None = None) -> None:
        self.objective = objective_of(net, data)
        self.net, self.data, self.given_residuals = net, data, residuals
        self.dataset: Dataset | None = (
            getattr(self.objective, "data", None) if self.objective.samples else None
        )
        self.trainable_columns = net.layout.trainable_columns
        self.root_masses = np.sqrt(net.mass)[:, None]
        self.size = net.width * int(self.trainable_columns.sum())
        self.matrix_samples: NDArray[np.intp] | None = None

    def thin(self, count: int) -> None:
        """Make `parameter_matrix` use only `count` evenly spread samples, if that saves half."""
        if 2 * count <= len(self.X):
            positions = np.arange(count) * _GOLDEN % 1 * len(self.X)
            self.matrix_samples = np.sort(positions).astype(np.intp)

    def packed(self, theta: Floats) -> Floats:
        """The packed vector, (P,), of an array with the shape of theta."""
        return np.asarray(self.root_masses * theta[:, self.trainable_columns]).ravel()

    def unpacked(self, vector: Floats) -> Floats:
        """The array with the shape of theta for a packed vector. Its frozen columns are 0."""
        theta = np.zeros_like(self.net.theta)
        theta[:, self.trainable_columns] = vector.reshape(self.net.width, -1) / self.root_masses
        return theta

    @cached_property
    def velocity(self) -> Floats:
        """The right-hand side v, packed."""
        if self.given_residuals is not None:
            return self.velocity_for(self.given_residuals)
        return self.packed(self.objective.velocity(self.net))

    def velocity_for(self, residuals: Floats) -> Floats:
        """The packed velocity that these residuals, (n, c), would cause: their pull-back Jᵀu."""
        return self.packed(
            pull_back(self.net, self.X, residuals, inner=any(self.net.layout.rates()[1:]))
        )

    def product(self, vector: Floats) -> Floats:
        """The product of S with a packed vector, found without forming S."""
        return -self.packed(self._velocity_change(self.unpacked(vector)))

    @cached_property
    def _velocity_change(self) -> LinearMap:
        return self.objective.velocity_change(self.net, Derivative.GAUSS_NEWTON)

    @cached_property
    def X(self) -> Floats:
        """The data set's inputs in float64, (n, d)."""
        assert self.dataset is not None
        return self.dataset.X.astype(float, copy=False)

    @cached_property
    def predictions(self) -> Floats:
        """The network's predictions on the data set, (n, c)."""
        return self.net.predict_unchecked(self.X).reshape(len(self.X), -1)

    @cached_property
    def _root(self) -> CurvatureRoot | None:
        """The factor of each sample's curvature, with its weight; None for the identity."""
        data = self.dataset
        assert data is not None
        if data.is_least_squares:
            return None
        root = data.loss.curvature_root(self.predictions, data.targets_for(self.net))
        if data.relative_weights is None:
            return root
        factors = np.sqrt(data.relative_weights)[:, None]
        divisors = root.divisors * np.where(factors > 0, factors, 1)  # without weight, u is 0
        return CurvatureRoot(root.matrices * factors[:, None], divisors)

    @property
    def curvature_root(self) -> Floats | None:
        """For each sample the matrix R with RRᵀ = ∂²ℓ/∂f², (n, c, c); None for the identity."""
        return None if self._root is None else self._root.matrices

    def residuals_of(self, net: Network) -> Floats:
        """The loss's residuals, (n, c), of this or another network on the data set."""
        assert self.dataset is not None
        return self.dataset.residuals(
            net, self.predictions if net is self.net else net.predict_unchecked(self.X)
        )[0]

    def whitened_residuals(self, residuals: Floats | None) -> Floats:
        """A solution z of Rz = u, (n, c), for the residuals u; with None, for the problem's own."""
        u = self.given_residuals if residuals is None else residuals
        u = self.residuals_of(self.net) if u is None else u
        return u if self._root is None else u / self._root.divisors

    def parameter_matrix(self) -> Floats:
        """The matrix S, (P, P), in Fortran's order. Only its lower triangle is sure to be set."""
        if self.dataset is None:
            return np.array([self.product(axis) for axis in np.eye(self.size)]).T
        per_sample = self.net.theta.size if not self.net.activation.ridge else 2 * self.net.width
        count = max(_ENTRIES_AT_ONCE // per_sample // (self.net.outputs or 1), 256)
        samples = np.arange(len(self.X)) if self.matrix_samples is None else self.matrix_samples
        parts = (self._factors(samples[band]) for band in bands(len(samples), count))
        matrix = _core.fisher_matrix(*next(parts))
        for factors in parts:
            matrix += _core.fisher_matrix(*factors)
        matrix /= len(samples)
        return matrix.T

    def sample_matrix(self) -> Floats:
        """The matrix RᵀHR/n, (n·c, n·c), whose nonzero eigenvalues are those of S.

        H is the tangent kernel on the data set. The result is in Fortran's order.
        """
        H = FiniteKernel(self.net, self.net.layout.rates()).matrix(self.X, self.X)
        R = self.curvature_root
        if R is not None:
            for _ in range(2):  # multiply by Rᵀ from the left and transpose, once for each side
                H = (R.mT @ H.reshape(*R.shape[:2], -1)).reshape(H.shape).T
        H /= len(self.X)
        return H if H.flags.f_contiguous else H.T

    def _factors(self, samples: NDArray[np.intp]) -> tuple[Floats, Floats, NDArray[np.intp]]:
        """The matrix Rᵀ∇σ* on these samples, in the form that `_core.fisher_matrix` takes.

        Returns:
            Two matrices `left` and `right`, with a row for each sample and output, and P pairs of
            indices. Where the p-th pair is (j, k), column p of Rᵀ∇σ*, packed, is the entrywise
            product of column j of `left` and column k of `right`.
        """
        net, X, outputs = self.net, self.X[samples], self.net.outputs or 1
        (width, parameters), R = net.theta.shape, self.curvature_root
        root_transposed = np.broadcast_to(
            np.eye(outputs) if R is None else R[samples].mT, (len(X), outputs, outputs)
        )
        weights = np.einsum(
            "nkc,ic->nki", root_transposed, self.root_masses * net.theta[:, :outputs]
        )
        particle, column = np.arange(width)[:, None], np.arange(parameters)
        if net.activation.ridge:  # an inner weight's entry is a unit's slope times an input
            inputs = with_ones(net, X)
            z = _core.product(inputs, net.theta[:, outputs:].T)
            values, inner = net.activation(z), weights * net.activation(z, 1)[:, None]
            places = particle
        else:
            inputs, values = np.ones((len(X), parameters - outputs)), net.unit_values(X)
            inner = weights[..., None] * inner_gradients(net, X)[:, None]
            places = particle * (parameters - outputs) + column - outputs
        left = _beside(values * self.root_masses.T, inner.reshape(len(X), outputs, -1))
        right = _beside(inputs, root_transposed)
        # A column of a pairs a unit's value with an entry of Rᵀ. One of w or b pairs an entry of
        # `inner` with an input.
        in_left = np.where(column < outputs, particle, width + places)
        in_right = np.where(column < outputs, inputs.shape[1] + column, column - outputs)
        pairs = np.stack(np.broadcast_arrays(in_left, in_right), axis=2)
        return left, right, pairs[:, self.trainable_columns].reshape(-1, 2)


def _beside(shared: Floats, own: Floats) -> Floats:
    """Join (n, j) and (n, c, k) into (n·c, j + k), repeating `shared` for each output."""
    spread = np.broadcast_to(shared[:, None], (*own.shape[:2], shared.shape[1]))
    return np.concatenate([spread, own], axis=2).reshape(own.shape[0] * own.shape[1], -1)


def why_no_natural_gradient(data: Data) -> str | None:
    """What rules out a natural step, as a predicate of the data's loss; or None."""
    if data.probe_sample.couples_samples:
        return "gives no loss for each row"
    return data.loss.why_no_fisher()


def check_network(net: Network, data: Data) -> None:
    """Raise unless `net` is a network that has a natural step under this data's loss."""
    checked_network("net", net)
    if reason := why_no_natural_gradient(data):
        raise ValueError(
            f"the {data.loss} loss has no Fisher matrix, and so no natural gradient: it {reason}"
        )
    if not net.mass.all():
        raise ValueError(
            f"mass must be positive for a natural step, but is 0 at row {net.mass.argmin()}"
        )


def kernel_scale(net: Network, data: Data) -> float:
    """The mean of H(x, x) over a few samples, or 1 if that is 0. It is about the trace of S."""
    probe = data.probe_sample
    stride = math.ceil(len(probe) * (net.outputs or 1) / _SCALE_ROWS)
    X = probe.X[::stride].astype(float)
    scale = float(FiniteKernel(net, net.layout.rates()).matrix(X, X).diagonal().mean())
    if not np.isfinite(scale):
        raise ValueError("the network overflows on this data; scale the data")
    return scale or 1.0
