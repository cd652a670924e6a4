"""Lanczos's method: a symmetric operator, on the space of its powers times one vector."""

import math

import numpy as np

from .. import _core
from .._base.checks import Floats
from .base import Product


class Lanczos:
    """A basis[:k].T = basis[:k + 1].T T, with T tridiagonal. The basis is kept orthonormal."""

    def __init__(self, product: Product, start: Floats, most: int) -> None:
        self.product, self.shape = product, start.shape
        self.basis = np.empty((most + 1, start.size))  # a row takes memory once it is written
        self.diagonal: list[float] = []
        self.lengths: list[float] = []  # the start's, and then those below the diagonal
        self._append(start.ravel())

    @property
    def steps(self) -> int:
        return len(self.diagonal)

    def step(self) -> None:
        known = self.basis[: self.steps + 1]
        vector = self.product(known[-1].reshape(self.shape)).ravel()
        self.diagonal.append(float(_core.row_dots(known[-1:], vector)[0]))
        # The three-term recurrence first, so that the second pass has only rounding to remove.
        for rows in (known[-2:], known):
            vector = vector - _core.combine_rows(rows, _core.row_dots(rows, vector))
        self._append(vector)

    def ritz(self) -> tuple[Floats, Floats]:
        """The eigenvalues of T, and its eigenvectors as columns."""
        from scipy.linalg import eigh_tridiagonal

        values, vectors = eigh_tridiagonal(self.diagonal, self.lengths[1:-1])
        return values, vectors

    def combine(self, coordinates: Floats) -> Floats:
        return _core.combine_rows(self.basis[: len(coordinates)], coordinates).reshape(self.shape)

    def _append(self, vector: Floats) -> None:
        size = float(np.abs(vector).max()) or 1.0
        self.lengths.append(size * math.sqrt(np.square(vector / size).sum()))
        np.divide(vector, self.lengths[-1] or 1.0, out=self.basis[self.steps])
