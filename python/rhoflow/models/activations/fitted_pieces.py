"""The polynomial pieces that were fitted to a function, and their table in the core."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base.checks import Floats
from ..._base.native import NativeActivation, sized
from .exact_zero import with_exact_zero
from .polynomials import piece_table


@dataclass(frozen=True)
class FittedPieces:
    """P polynomials that together follow a function on an interval, usually [−reach, reach].

    Attributes:
        edges: The ends of the pieces in increasing order, (P + 1,). The last is the reach.
        coefficients: Each piece's coefficients, (P, degree + 1), in ascending powers of a variable
            that runs from −1 to 1 over the piece.
        itemsize: The bytes in a float of the precision that the pieces were fitted for.
    """

    edges: Floats
    coefficients: Floats
    itemsize: int

    @cached_property
    def native(self) -> NativeActivation:
        """The core's activation, which raises `_core.OutOfReach` for a z beyond the pieces."""
        return self._native_of(self._table(), self.edges[-1])

    def native_with_nan_outside(self) -> NativeActivation:
        """The core's activation, which gives NaN for a z beyond the pieces and never raises."""
        return self._native_of(self.table_with_nan_outside(), np.inf)

    def table_with_nan_outside(self) -> Floats:
        """The core's table of the pieces, with one more on each side whose values are NaN."""
        undefined = np.full((2, self.coefficients.shape[1]), np.nan)
        outside = piece_table([-np.inf, self.edges[-1]], [0, 0], [1, 1], undefined)
        return np.column_stack([outside[:, 0], self._table(), outside[:, 1]])

    def _table(self) -> Floats:
        left, right = self.edges[:-1], self.edges[1:]
        centres, coefficients = (left + right) / 2, self.coefficients.copy()
        # The two pieces that end at z = 0 are expanded about 0, so that tiny z keep their digits.
        for piece in np.flatnonzero((left == 0) | (right == 0)):
            coefficients[piece] = with_exact_zero(coefficients[piece], -np.sign(centres[piece]))
            centres[piece] = 0
        return piece_table(left, centres, 2 / (right - left), coefficients)

    def _native_of(self, table: Floats, reach: float) -> NativeActivation:
        make: type[NativeActivation] = sized("Activation", self.itemsize)
        with np.errstate(over="ignore"):
            return make(table, reach)
