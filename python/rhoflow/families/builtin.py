"""The built-in families of Gaussian and of categorical laws.

Each takes its online natural steps in its expectation parameters, where they are exact at any rate.
"""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .family import Family


@stored_as("families.Gaussian")
class Gaussian(Family):
    """The Gaussian laws N(μ, σ²) on the line, with θ = (μ, σ), or N(μ, Σ) in `dim` dimensions.

    With `dim`, θ holds μ and then the lower triangle of Σ's Cholesky factor, row by row.
    `parameters` and `moments` convert between θ and (μ, Σ).
    """

    dim: int | None

    def __init__(self, dim: int | None = None) -> None:
        self._set(dim=None if dim is None else check.integer("dim", dim))

    def parameters(self, mean: ArrayLike, cov: ArrayLike) -> Floats:
        """The vector θ of the law with this mean and covariance."""
        size, centre = self.dim or 1, check.floats("mean", mean, np.float64)
        matrix = np.atleast_2d(check.floats("cov", cov, np.float64))
        if centre.size != size or matrix.shape != (size, size):
            raise ValueError(
                f"mean and cov must have shapes ({size},) and ({size}, {size}), not {centre.shape} "
                f"and {matrix.shape}"
            )
        roots = np.sqrt(np.abs(check.finite("cov", matrix).diagonal()))
        if (np.abs(matrix - matrix.T) <= 1e-8 * np.outer(roots, roots)).all():
            with contextlib.suppress(np.linalg.LinAlgError):
                return np.append(centre, np.linalg.cholesky(matrix)[self._lower])
        raise ValueError("cov must be symmetric and positive definite")

    def moments(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """The mean vector and the covariance matrix of the law with the parameters θ."""
        mean, root = self._mean_and_root(self._checked_theta("theta", theta))
        return mean, root @ root.T

    def __repr__(self) -> str:
        return f"Gaussian({self.dim or ''})"

    @cached_property
    def _lower(self) -> tuple[Any, Any]:
        """The rows and the columns, in the Cholesky factor, of the entries that θ holds."""
        return np.tril_indices(self.dim or 1)

    def _mean_and_root(self, theta: Floats) -> tuple[Floats, Floats]:
        """The mean μ, and the lower triangular L with Σ = LLᵀ."""
        size = self.dim or 1
        root = np.zeros((size, size))
        root[self._lower] = theta[size:]
        return theta[:size], root

    def _domain_text(self) -> str:
        return (
            "(mean, std) with std > 0" if self.dim is None else "as .parameters(mean, cov) gives it"
        )

    def _is_valid(self, theta: Floats) -> bool:
        return len(theta) == (self.dim or 1) + len(self._lower[0]) and bool(
            (self._mean_and_root(theta)[1].diagonal() > 0).all()
        )

    def _checked_samples(self, x: ArrayLike) -> Floats:
        samples = np.atleast_1d(check.floats("x", x, np.float64))
        columns = samples[:, None] if samples.ndim == 1 else samples
        return check.rows("x", columns, self.dim or 1, repr(self))

    def _score(self, theta: Floats, x: NDArray[Any]) -> Floats:
        (mean, root), (rows, columns) = self._mean_and_root(theta), self._lower
        inverse = np.linalg.inv(root)
        white = (x - mean) @ inverse.T
        by_mean = white @ inverse  # Σ⁻¹(x − μ)
        by_root = by_mean[:, rows] * white[:, columns] - (rows == columns) / root[rows, rows]
        return np.hstack([by_mean, by_root])

    def _sample(self, theta: Floats, rng: np.random.Generator, n: int) -> NDArray[Any]:
        mean, root = self._mean_and_root(theta)
        x = mean + rng.normal(size=(n, len(mean))) @ root.T
        return np.asarray(x[:, 0] if self.dim is None else x)

    def _fisher(self, theta: Floats) -> Floats:
        """The Fisher matrix, which has one block for the mean and one for each column of L.

        The mean's block is Σ⁻¹. That of column j is Σ⁻¹ from row and column j on, with 1/Lⱼⱼ² added
        at its first entry.
        """
        (mean, root), (rows, columns) = self._mean_and_root(theta), self._lower
        inverse, size = np.linalg.inv(root), len(mean)
        precision, matrix = inverse.T @ inverse, np.zeros((len(theta),) * 2)
        matrix[:size, :size] = precision
        matrix[size:, size:] = precision[np.ix_(rows, rows)] * (columns == columns[:, None])
        matrix[size:, size:] += np.diag((rows == columns) / root[rows, rows] ** 2)
        return matrix

    def _online_step(
        self, theta: Floats, memory: Any, x: NDArray[Any], rate: float
    ) -> tuple[Floats, Any]:
        # Σ ← (1 − rate)(Σ + rate·ddᵀ), with d = x − μ. Updating the factor L by a QR factorisation
        # keeps Σ from losing its rank in rounding.
        mean, root = self._mean_and_root(theta)
        gap = x[0] - mean
        upper = np.asarray(np.linalg.qr(np.vstack([root.T, rate**0.5 * gap]), "r"))
        root = (1 - rate) ** 0.5 * upper.T * np.sign(upper.diagonal())
        return np.append(mean + rate * gap, root[self._lower]), None


@stored_as("families.Categorical")
class Categorical(Family):
    """The laws on the outcomes 0 to k − 1, with θ their k probabilities p.

    On the simplex the Fisher matrix is diag(1/p).
    """

    k: int

    def __init__(self, k: int) -> None:
        self._set(k=check.integer("k", k, 2))

    def __repr__(self) -> str:
        return f"Categorical({self.k})"

    def _domain_text(self) -> str:
        return f"{self.k} positive probabilities that sum to 1"

    def _is_valid(self, theta: Floats) -> bool:
        return len(theta) == self.k and theta.min() > 0 and abs(theta.sum() - 1) < 1e-6

    def _checked_samples(self, x: ArrayLike) -> NDArray[Any]:
        samples = super()._checked_samples(check.floats("x", x))
        bad = ~np.isin(samples, np.arange(self.k))
        if samples.ndim != 1 or bad.any():
            cause = (
                f"has {samples[bad][0]} at row {bad.argmax()}"
                if samples.ndim == 1
                else f"has shape {samples.shape}"
            )
            raise ValueError(f"x must list outcomes from 0 to {self.k - 1}, but {cause}")
        return samples.astype(int)

    def _score(self, theta: Floats, x: NDArray[Any]) -> Floats:
        return np.asarray((x[:, None] == np.arange(self.k)) / theta)

    def _sample(self, theta: Floats, rng: np.random.Generator, n: int) -> NDArray[Any]:
        return rng.choice(self.k, n, p=theta / theta.sum())

    def _fisher(self, theta: Floats) -> Floats:
        return np.diag(1 / theta)

    def _inverse_fisher(self, theta: Floats) -> Floats:
        """The inverse of the Fisher matrix within the simplex, diag(p) − ppᵀ."""
        return np.asarray(np.diag(theta) - np.outer(theta, theta) / theta.sum())

    def _spans(self, theta: Floats) -> tuple[Floats, Floats]:
        """Spans that keep probabilities positive. Under 10⁻⁶ a difference is mostly rounding."""
        at = np.maximum(theta, 1e-6)
        return at, np.minimum(100 * at, 1.0) / 4

    def _chart(self) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
        """The logarithms of the probabilities, in which a flow cannot leave the simplex."""
        return np.log, lambda logs: np.asarray(
            np.maximum(np.exp(logs - np.logaddexp.reduce(logs)), 1e-300)
        )

    def _chart_units(self, theta: Floats) -> Floats:
        return np.maximum(-np.log(theta), 1.0)

    def _natural_in_chart(self, theta: Floats, gradient: Floats) -> Floats:
        return np.asarray(gradient - theta @ gradient)

    def _online_step(
        self, theta: Floats, memory: Any, x: NDArray[Any], rate: float
    ) -> tuple[Floats, Any]:
        return theta + rate * ((np.arange(self.k) == x[0]) - theta), None
