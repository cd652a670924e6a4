"""Lanczos's method, which reduces a symmetric operator A to a small tridiagonal matrix T."""

import math

import numpy as np

from .. import _core
from .._base.checks import Floats
from .interface import Product


class Lanczos:
    """Builds an orthonormal basis of the Krylov space, the span of r, Ar, A²r and so on.

    After k steps, A·basis[:k]ᵀ = basis[:k + 1]ᵀ·T, where T is tridiagonal.

    Args:
        product: Multiplies by A.
        start: The vector r. An array of several columns counts as one long vector.
        most_steps: The number of steps to make room for.

    Attributes:
        diagonal: The diagonal of T.
        lengths: The norm of r, and then the entries of T below its diagonal.
    """

    def __init__(self, product: Product, start: Floats, most_steps: int) -> None:
        self.product, self.shape = product, start.shape
        self.basis = np.empty((most_steps + 1, start.size))  # a row takes memory once it is written
        self.diagonal: list[float] = []
        self.lengths: list[float] = []
        self._append(start.ravel())

    @property
    def steps(self) -> int:
        return len(self.diagonal)

    def step(self) -> None:
        """Add one vector to the basis, at the cost of one product with A."""
        known = self.basis[: self.steps + 1]
        vector = self.product(known[-1].reshape(self.shape)).ravel()
        self.diagonal.append(float(_core.row_dots(known[-1:], vector)[0]))
        # The three-term recurrence first, so that the second pass has only rounding to remove.
        for rows in (known[-2:], known):
            vector = vector - _core.combine_rows(rows, _core.row_dots(rows, vector))
        self._append(vector)

    def ritz(self) -> tuple[Floats, Floats]:
        """The eigenvalues of T's square part, and its eigenvectors as columns."""
        from scipy.linalg import eigh_tridiagonal

        values, vectors = eigh_tridiagonal(self.diagonal, self.lengths[1:-1])
        return values, vectors

    def combine(self, coordinates: Floats) -> Floats:
        """The vector with these coordinates in the basis, in the shape of `start`."""
        return _core.combine_rows(self.basis[: len(coordinates)], coordinates).reshape(self.shape)

    def _append(self, vector: Floats) -> None:
        """Normalise the vector, without overflow, and store it with its length."""
        size = float(np.abs(vector).max()) or 1.0
        self.lengths.append(size * math.sqrt(np.square(vector / size).sum()))
        np.divide(vector, self.lengths[-1] or 1.0, out=self.basis[self.steps])
