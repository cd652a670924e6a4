"""The interface of a kernel: its matrix on two sets of inputs, and products with that matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base.checks import Floats
from ..models.network import Network

Product: TypeAlias = Callable[[Floats], Floats]  # multiplies some columns by a fixed matrix

_MOST_STORED_ENTRIES = 5e7  # 400 MB in float64
# Costs are counted in multiply-adds.
_READ_COST = 30  # of fetching one entry of a stored matrix from memory
_CALL_COST = 2e6  # of a matrix-free product, however small it is


class Kernel(ABC):
    """A model's tangent kernel H(x, z), or its NNGP kernel.

    The methods take inputs X, (n, d), and Z, (m, d), that have been checked already. Passing the
    same array object for both tells the kernel that the matrix is symmetric.

    Attributes:
        template: A network with the model's input dimension, outputs and trainable parts.
        rates: The factors on the terms of a, w and b in the tangent kernel; None for the NNGP
            kernel.
        coupled_outputs: The number k of rows that each sample has in the matrix. It is the number
            of outputs if the kernel couples them, and 1 if one matrix serves each output
            separately.
    """

    template: Network
    rates: tuple[float, ...] | None
    coupled_outputs: int

    @abstractmethod
    def dtype(self, X: Floats) -> np.dtype[Any]:
        """The precision of the results for the inputs X."""

    @abstractmethod
    def matrix(self, X: Floats, Z: Floats) -> Floats:
        """The kernel between each row of X and each row of Z.

        Returns:
            A new array, (n·k, m·k). The k rows or columns of one sample are next to each other.
        """

    @abstractmethod
    def product(self, X: Floats, Z: Floats) -> Product:
        """Prepare to multiply by `matrix(X, Z)` without ever storing it.

        Returns:
            The function from p columns, (m·k, p), to the matrix times them, (n·k, p).
        """

    @abstractmethod
    def costs(self, x_samples: int, z_samples: int) -> tuple[float, float]:
        """Estimate the work for an X and a Z with these numbers of samples.

        Returns:
            The multiply-adds in `matrix`, and those in one use of `product`.
        """

    def repeated_product(self, X: Floats, Z: Floats, uses: int) -> Product:
        """Like `product`, for float64 inputs and a function that will be called `uses` times.

        It stores the matrix if that is small enough, and is the cheaper way over so many uses.
        """
        entries = len(X) * len(Z) * self.coupled_outputs**2
        matrix_cost, product_cost = self.costs(len(X), len(Z))
        reading_cost = uses * entries * _READ_COST
        if X is Z:  # a matrix-free product gains from the symmetry, and a stored one does not
            reading_cost *= 2
        matrix_free_cost = uses * (product_cost + _CALL_COST)
        if entries > _MOST_STORED_ENTRIES or matrix_cost + reading_cost > matrix_free_cost:
            return self.product(X, Z)
        matrix = self.matrix(X, Z)

        def times(vectors: Floats) -> Floats:
            if vectors.shape[1] > 1:
                return _core.product(matrix, vectors)
            return _core.row_dots(matrix, vectors)[:, None]

        return times
