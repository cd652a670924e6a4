"""The teacher–student setting: Gaussian inputs whose targets come from a fixed network."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ...models.network import Network
from ..losses import LossLike
from .population import Population, population_loss

# `eigh` finds each eigenvalue to within rounding of the largest. A variance under this share of the
# largest would lose too many digits, so such a covariance takes a more careful route.
_GRADED = 1e-6
# Asymmetry and negative eigenvalues up to these shares of cov's largest entry count as rounding.
_MOST_ASYMMETRY, _MOST_NEGATIVE = 1e-6, 1e-7


@stored_as("GaussianTeacher")
class GaussianTeacher(Population):
    """The population with x ~ N(0, cov) and y = teacher(x) + noise·N(0, 1).

    Args:
        teacher: The network that gives the targets. It also sets the dimension d.
        noise: The standard deviation of the noise in the targets.
        cov: The covariance of x: a matrix, (d, d), or its diagonal, (d,), or one variance for all
            coordinates. The default is the identity.
        loss: As for `Dataset`. For a loss of the margin, y is the noisy target's sign. For the
            softmax loss, y is the index of its largest output, or its sign if it has only one.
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
        loss: LossLike = "square",
    ) -> None:
        dim = check.instance("teacher", teacher, Network).dim
        variances, axes = _principal_axes(1.0 if cov is None else cov, dim)
        self._set(
            teacher=teacher,
            dim=dim,
            noise=check.non_negative("noise", noise),
            variances=variances,
            axes=axes,
            loss=population_loss(loss),
        )

    def _draw(self, samples: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, samples, self.dim)
        if self.axes is not None:
            X = _core.product(X, self._root)
        elif (self.variances != 1).any():
            X *= np.sqrt(self.variances)
        return X, self._noisy_targets(self.teacher.predict_unchecked(X), self.noise, seed, number)

    @cached_property
    def _root(self) -> Floats:
        """The matrix R with RᵀR = cov, so that z R has that covariance for a row z ~ N(0, I)."""
        assert self.axes is not None
        return np.ascontiguousarray((self.axes * np.sqrt(self.variances)).T)

    def __repr__(self) -> str:
        return f"GaussianTeacher({self.teacher!r}, noise={self.noise:g}, loss={self.loss!r})"


def _principal_axes(cov: ArrayLike, dim: int) -> tuple[Floats, Floats | None]:
    """Check `cov`, and return its eigenvalues and its eigenvectors (None if it is diagonal)."""
    matrix = check.floats("cov", cov, np.float64)
    if matrix.shape not in ((), (dim,), (dim, dim)):
        raise ValueError(f"cov must have shape ({dim}, {dim}) or ({dim},), not {matrix.shape}")
    size = np.abs(check.finite("cov", matrix)).max()
    variances, axes = np.broadcast_to(matrix.diagonal() if matrix.ndim == 2 else matrix, dim), None
    if matrix.ndim == 2 and np.count_nonzero(matrix) > np.count_nonzero(variances):
        if np.abs(matrix - matrix.T).max() > _MOST_ASYMMETRY * size:
            raise ValueError("cov must be symmetric")
        symmetric = (matrix + matrix.T) / 2
        is_graded = (variances[variances > 0] < _GRADED * size).any() and variances.min() >= 0
        variances, axes = _graded_axes(symmetric) if is_graded else np.linalg.eigh(symmetric)
    if variances.min() < -_MOST_NEGATIVE * size:
        raise ValueError(
            f"cov must be positive semidefinite, but has the eigenvalue {variances.min():g}"
        )
    return np.maximum(variances, 0), None if axes is None else np.ascontiguousarray(axes)


def _graded_axes(cov: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of a covariance whose variances differ greatly in size.

    The correlation matrix has no such spread, and gives a square root of cov. Jacobi's SVD of that
    root keeps the digits of every singular value, however small it is.
    """
    from scipy.linalg.lapack import dgejsv

    stds = np.sqrt(cov.diagonal())
    units = np.where(stds > 0, stds, 1.0)
    values, vectors = np.linalg.eigh(cov / np.outer(units, units))
    if values[0] < -_MOST_NEGATIVE:
        raise ValueError(
            "cov must be positive semidefinite, but its correlations have the eigenvalue "
            f"{values[0]:g}"
        )
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * stds  # rootᵀ root = cov
    singular, _, axes, work, *_ = dgejsv(root, joba=0, jobr=0)
    # LAPACK scales the singular values against overflow, and reports the factor in `work`.
    return np.square(singular * work[0] / work[1]), axes
