"""What the kernel of any model offers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..models.network import Network

Product: TypeAlias = Callable[[Floats], Floats]

_MOST_STORED = 5e7  # entries
_READING = 30  # an entry from memory takes as long as this many multiply-adds


class Kernel:
    """The tangent kernel with these rates for a, w and b; or with None, the NNGP kernel.

    Samples are checked matrices, and a kernel is symmetric when Z is X.

    Attributes:
        like: A network with the model's inputs and outputs.
        coupled: The rows that a sample has: one for each output if the kernel couples them.
    """

    like: Network
    rates: tuple[float, ...] | None
    coupled: int

    def dtype(self, X: Floats) -> np.dtype[Any]:
        raise NotImplementedError

    def matrix(self, X: Floats, Z: Floats) -> Floats:
        raise NotImplementedError

    def product(self, X: Floats, Z: Floats) -> Product:
        """Multiplies columns by that matrix, without it."""
        raise NotImplementedError

    def costs(self, rows: int, columns: int) -> tuple[float, float]:
        """The multiply-adds in the matrix, and in a product without it."""
        raise NotImplementedError

    def repeated_product(self, X: Floats, Z: Floats, uses: int) -> Product:
        """In float64, through the matrix if that is small enough and pays over so many uses."""
        entries, (whole, free) = len(X) * len(Z) * self.coupled**2, self.costs(len(X), len(Z))
        stored = uses * entries * _READING * (2 if X is Z else 1)  # the others use the symmetry
        if entries > _MOST_STORED or whole + stored > uses * (free + 2e6):
            return self.product(X, Z)
        matrix = self.matrix(X, Z)

        def times(vectors: Floats) -> Floats:
            if vectors.shape[1] > 1:
                return _core.product(matrix, vectors)
            return _core.row_dots(matrix, vectors)[:, None]

        return times
