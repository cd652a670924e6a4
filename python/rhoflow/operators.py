"""Symmetric matrices that are known by their products. This module imports SciPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, eigsh
from threadpoolctl import ThreadpoolController

from . import _checks as check
from ._checks import Floats

_DENSE = 48  # up to this size, Lanczos would take as many products as the whole matrix does
_pools = cache(ThreadpoolController)


class SymmetricOperator(LinearOperator):  # type: ignore[misc]
    """A SciPy `LinearOperator`, with its dense form and its extreme eigenvalues on request."""

    def __init__(
        self, product: Callable[[Floats], Floats], size: int, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(dtype, (size, size))
        self._product = product

    @classmethod
    def of_vectors(
        cls, product: Callable[[Floats], Floats], size: int, dtype: np.dtype[Any]
    ) -> "SymmetricOperator":
        """From a product that takes one vector at a time."""

        def each(columns: Floats) -> Floats:
            if columns.shape[1] == 1:
                return product(columns[:, 0])[:, None]
            return np.array([product(column) for column in columns.T]).T

        return cls(each, size, dtype)

    def toarray(self) -> Floats:
        """The matrix, from a product with each unit vector."""
        size = self.shape[0]
        check.fits_in_memory(
            f"a dense matrix of {size:,} by {size:,}",
            2.0 * self.dtype.itemsize * size**2,
            "products and .eigenvalues() need none",
        )
        matrix = np.empty(self.shape, self.dtype)
        for first in range(0, size, 64):
            units = np.eye(size, min(64, size - first), -first, self.dtype)
            matrix[first : first + 64] = self._product(units).T
        matrix += matrix.T
        matrix /= 2
        return matrix

    def eigenvalues(self, k: int = 1, which: str = "largest", *, tol: float = 1e-6) -> Floats:
        """The k "largest" or "smallest", by sign and not by size, the most extreme first.

        Each is within about `tol` of an eigenvalue, relative to the largest in size; one that is
        apart from the rest is far closer.
        """
        size = self.shape[0]
        k, tol = check.integer("k", k, 1, size), check.positive("tol", tol)
        sign = 1.0 if check.one_of("which", which, ("largest", "smallest")) == "largest" else -1.0
        if size <= max(_DENSE, 3 * k):
            return sign * np.linalg.eigvalsh(sign * self.toarray().astype(float))[: -k - 1 : -1]

        start = np.random.default_rng(0).normal(size=size)
        with _pools().limit(limits=1, user_api="blas"):  # idle BLAS threads would spin
            image = (self @ start).astype(float)
            if not image.any():
                return np.zeros(k)
            # ARPACK's tolerance is relative to the eigenvalue, so keep that away from 0.
            scale = float(np.linalg.norm(self @ (image / np.linalg.norm(image))))
            shifted = LinearOperator(
                self.shape, lambda v: sign / scale * (self @ v) + 2 * v, dtype=float
            )
            found = eigsh(shifted, k, which="LA", v0=start, tol=tol / 2, return_eigenvectors=False)
        return np.asarray(sign * scale * (np.sort(found)[::-1] - 2))

    def _matmat(self, X: NDArray[Any]) -> NDArray[Any]:
        if np.iscomplexobj(X):
            return np.asarray(self._matmat(X.real) + 1j * self._matmat(X.imag))
        if X.shape[1] == 0:
            return np.empty(X.shape, self.dtype)
        return self._product(check.floats("the vector", X, self.dtype))

    def _adjoint(self) -> "SymmetricOperator":
        return self

    _transpose = _adjoint
