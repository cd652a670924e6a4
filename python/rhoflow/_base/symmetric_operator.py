"""Symmetric matrices that are known only by their products. This module imports SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from . import checks as check
from .checks import Floats
from .threads import one_blas_thread

_DENSE = 48  # up to this size, Lanczos would take as many products as the whole matrix does
_COLUMNS_AT_ONCE = 64  # the unit vectors in each product, when the dense matrix is built


class SymmetricOperator(LinearOperator):  # type: ignore[misc]
    """A symmetric SciPy `LinearOperator` that can also give its dense form and its eigenvalues.

    Args:
        product: Multiplies the matrix by an array of m columns, (size, m).
        size: The number of the matrix's rows, and of its columns.
        dtype: The precision of the products.
    """

    def __init__(
        self, product: Callable[[Floats], Floats], size: int, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(dtype, (size, size))
        self._product = product

    @classmethod
    def of_vectors(
        cls, product: Callable[[Floats], Floats], size: int, dtype: np.dtype[Any]
    ) -> "SymmetricOperator":
        """Make the operator from a `product` that takes one vector, (size,), at a time."""

        def each(columns: Floats) -> Floats:
            if columns.shape[1] == 1:
                return product(columns[:, 0])[:, None]
            return np.array([product(column) for column in columns.T]).T

        return cls(each, size, dtype)

    def toarray(self) -> Floats:
        """The dense matrix, which costs a product with each unit vector."""
        size = self.shape[0]
        check.fits_in_memory(
            f"a dense matrix of {size:,} by {size:,}",
            2.0 * self.dtype.itemsize * size**2,
            "products and .eigenvalues() need none",
        )
        matrix = np.empty(self.shape, self.dtype)
        for first in range(0, size, _COLUMNS_AT_ONCE):
            unit_vectors = np.eye(size, min(_COLUMNS_AT_ONCE, size - first), -first, self.dtype)
            matrix[first : first + _COLUMNS_AT_ONCE] = self._product(unit_vectors).T
        matrix += matrix.T
        matrix /= 2
        return matrix

    def eigenvalues(self, k: int = 1, which: str = "largest", *, tol: float = 1e-6) -> Floats:
        """The k most extreme eigenvalues at one end of the spectrum, the most extreme first.

        Args:
            k: How many eigenvalues to find.
            which: "largest" or "smallest". The order is that of signed numbers, so "smallest" gives
                the most negative.
            tol: Each result is within about `tol` of an eigenvalue, relative to the eigenvalue of
                largest size. One that is well apart from the rest is far more accurate.
        """
        size = self.shape[0]
        k, tol = check.integer("k", k, 1, size), check.positive("tol", tol)
        sign = 1.0 if check.one_of("which", which, ("largest", "smallest")) == "largest" else -1.0
        if size <= max(_DENSE, 3 * k):
            return sign * np.linalg.eigvalsh(sign * self.toarray().astype(float))[: -k - 1 : -1]

        with one_blas_thread():
            return sign * self._largest(sign, k, tol)

    def _largest(self, sign: float, k: int, tol: float) -> Floats:
        """The k largest eigenvalues of `sign` times the matrix, by ARPACK's Lanczos method."""
        rng, size = np.random.default_rng(0), self.shape[0]
        vector, scale = rng.normal(size=size), 1.0
        # Two steps of power iteration estimate the matrix's norm, by which it is then divided.
        for _ in range(2):
            vector = (self @ (vector / linalg.norm(vector))).astype(float)
            scale = float(linalg.norm(vector, check_finite=False))
            if not scale < np.inf:
                raise ValueError(f"the products overflow {self.dtype}; scale the data")
            if scale == 0:
                return np.zeros(k)

        values, vectors = np.empty(0), np.empty((size, 0))

        # ARPACK's tolerance is relative to the eigenvalue, so a shift by 2 keeps that away from 0.
        # Each eigenvalue that has been found is moved below the least of those found, so that the
        # next search finds another.
        def shifted(v: Floats) -> Floats:
            known = vectors @ ((values - values.min(initial=np.inf) + 1) * (v @ vectors))
            return np.asarray(sign / scale * (self @ v).astype(float) + 2 * v - known)

        # One search finds a repeated eigenvalue only once. So search again, until what is found
        # does not belong among the k largest.
        operator = LinearOperator(self.shape, shifted, dtype=float)
        while k > 1 or len(values) == 0:
            found, more = eigsh(
                operator, 1 if len(values) else k, which="LA", v0=rng.normal(size=size), tol=tol / 2
            )
            if len(values) and found[0] <= np.sort(values)[-k] + tol:
                break
            values, vectors = np.r_[values, found], np.c_[vectors, more]
        return np.asarray(scale * (np.sort(values)[: -k - 1 : -1] - 2))

    def _matmat(self, X: NDArray[Any]) -> NDArray[Any]:
        if np.iscomplexobj(X):
            return np.asarray(self._matmat(X.real) + 1j * self._matmat(X.imag))
        if X.shape[1] == 0:
            return np.empty(X.shape, self.dtype)
        return self._product(check.floats("the vector", X, self.dtype))

    def _adjoint(self) -> "SymmetricOperator":
        return self

    _transpose = _adjoint
