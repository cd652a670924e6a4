"""Small operations on arrays that many modules share: slicing, thinning and column statistics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Floats

# The relative error that a few operations leave: 8 epsilons in float32, and 64 in float64.
_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 8 * 2.0**-23, 64 * 2.0**-52
_LARGEST_COUNT = 2**25  # whole numbers below about this size fit float32 without being rounded
_ROWS_TO_INSPECT = 1024  # enough to tell in which precision a column was computed


def bands(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` rows in order, `size` rows at a time. The last may be shorter."""
    return (slice(first, first + size) for first in range(0, count, size))


def thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """A view of at most `most` of the rows, evenly spaced and starting with the first."""
    return rows[:: math.ceil(len(rows) / most)]


def rms(values: Floats) -> float:
    """The root mean square of all the entries."""
    return math.sqrt(np.square(values).mean())


def rounding_of(rows: Floats) -> Floats:
    """For each column, how much its entries could differ through rounding error alone."""
    sizes = np.maximum(rows.max(axis=0), -rows.min(axis=0)).astype(np.float64)
    # A column whose numbers float32 holds exactly was probably computed in float32, and has that
    # precision's rounding. Small whole numbers are the exception, since they are exact anyway.
    some = thinned(rows, _ROWS_TO_INSPECT)
    is_count = ~(some % 1).any(axis=0) & (sizes < _LARGEST_COUNT)
    with np.errstate(over="ignore"):
        was_single = (some == some.astype(np.float32)).all(axis=0) & ~is_count
    shares = np.where(was_single | (rows.dtype == np.float32), _FLOAT32_ROUNDING, _FLOAT64_ROUNDING)
    return np.asarray(sizes * shares)


def is_constant(rows: Floats) -> NDArray[np.bool_]:
    """For each column, whether it varies by no more than rounding."""
    # Both sides are halved so that the range cannot overflow.
    return np.asarray(rows.max(axis=0) / 2 - rows.min(axis=0) / 2 <= rounding_of(rows) / 2)


def mean_and_std(rows: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each column, computed without overflow.

    A constant column gets the middle of its range and 1, so that it is safe to divide by. With
    `weights`, each row counts by its weight.
    """
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    size = np.ldexp(0.5, np.frexp(np.maximum(high, -low))[1])  # a power of two divides exactly
    shrunk, constant = rows / size, is_constant(rows)
    centre = np.average(shrunk, 0, weights)
    mean, std = size * centre, size * np.sqrt(np.average(np.square(shrunk - centre), 0, weights))
    return np.where(constant, low + (high / 2 - low / 2), mean), np.where(constant, 1.0, std)
