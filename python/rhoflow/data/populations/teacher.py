"""Gaussian inputs, labelled by a network."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...models.network import Network
from ..dataset import LOSSES
from .base import Population

_GRADED = 1e-6  # a variance under this share of the largest would lose digits in `eigh`


@stored_as("GaussianTeacher")
class GaussianTeacher(Population):
    """x ~ N(0, cov) and y = teacher(x) + noise·N(0, 1).

    `cov` is a matrix, or its diagonal, or a number; the identity by default.
    """

    teacher: Network
    noise: float
    variances: Floats
    axes: Floats | None  # cov = axes diag(variances) axesᵀ; None for the coordinate axes

    def __init__(
        self,
        teacher: Network,
        *,
        noise: float = 0.0,
        cov: ArrayLike | None = None,
        loss: str = "square",
    ) -> None:
        dim = check.instance("teacher", teacher, Network).dim
        variances, axes = _principal_axes(1.0 if cov is None else cov, dim)
        self._set(
            teacher=teacher,
            dim=dim,
            noise=check.non_negative("noise", noise),
            variances=variances,
            axes=axes,
            loss=check.one_of("loss", loss, LOSSES),
        )

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim)
        if self.axes is not None:
            X = _core.product(X, self._root)
        elif (self.variances != 1).any():
            X *= np.sqrt(self.variances)
        return X, self._labels(self.teacher.predict_unchecked(X), self.noise, seed, number)

    @cached_property
    def _root(self) -> Floats:
        assert self.axes is not None
        return np.ascontiguousarray((self.axes * np.sqrt(self.variances)).T)

    def __repr__(self) -> str:
        return f"GaussianTeacher({self.teacher!r}, noise={self.noise:g}, loss={self.loss!r})"


def _principal_axes(cov: ArrayLike, dim: int) -> tuple[Floats, Floats | None]:
    matrix = check.floats("cov", cov, np.float64)
    if matrix.shape not in ((), (dim,), (dim, dim)):
        raise ValueError(f"cov must have shape ({dim}, {dim}) or ({dim},), not {matrix.shape}")
    size = np.abs(check.finite("cov", matrix)).max()
    variances, axes = np.broadcast_to(matrix.diagonal() if matrix.ndim == 2 else matrix, dim), None
    if matrix.ndim == 2 and np.count_nonzero(matrix) > np.count_nonzero(variances):
        if np.abs(matrix - matrix.T).max() > 1e-6 * size:
            raise ValueError("cov must be symmetric")
        symmetric = (matrix + matrix.T) / 2
        is_graded = (variances[variances > 0] < _GRADED * size).any() and variances.min() >= 0
        variances, axes = _graded_axes(symmetric) if is_graded else np.linalg.eigh(symmetric)
    if variances.min() < -1e-7 * size:
        raise ValueError(
            f"cov must be positive semidefinite, but has the eigenvalue {variances.min():g}"
        )
    return np.maximum(variances, 0), axes if axes is None else np.ascontiguousarray(axes)


def _graded_axes(cov: Floats) -> tuple[Floats, Floats]:
    """For axes in unlike units. Jacobi's SVD of a root of cov keeps every variance's digits."""
    from scipy.linalg.lapack import dgejsv

    stds = np.sqrt(cov.diagonal())
    units = np.where(stds > 0, stds, 1.0)
    values, vectors = np.linalg.eigh(cov / np.outer(units, units))
    if values[0] < -1e-7:
        raise ValueError(
            "cov must be positive semidefinite, but its correlations have the eigenvalue "
            f"{values[0]:g}"
        )
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * stds  # rootᵀ root = cov
    singular, _, axes, work, *_ = dgejsv(root, joba=0, jobr=0)
    return np.square(singular * work[0] / work[1]), axes
