"""Small things that are done to arrays in many places."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import Floats


def bands(count: int, size: int) -> Iterator[slice]:
    """So many rows, `size` at a time."""
    return (slice(first, first + size) for first in range(0, count, size))


def thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many, evenly spaced."""
    return rows[:: -(-len(rows) // most)]


def rms(values: Floats) -> float:
    return math.sqrt(np.square(values).mean())


def rounding_of(rows: Floats) -> Floats:
    """For each column, the differences that a few operations may have made by rounding alone."""
    sizes = np.maximum(rows.max(axis=0), -rows.min(axis=0)).astype(np.float64)
    # Numbers that float32 holds exactly were worked out in it, unless they are counts that it has
    # room for.
    some = thinned(rows, 1024)
    is_count = ~(some % 1).any(axis=0) & (sizes < 2**25)
    with np.errstate(over="ignore"):
        was_single = (some == some.astype(np.float32)).all(axis=0) & ~is_count
    shares = np.where(was_single | (rows.dtype == np.float32), 8 * 2.0**-23, 64 * 2.0**-52)
    return np.asarray(sizes * shares)


def is_constant(rows: Floats) -> NDArray[np.bool_]:
    """For each column, whether it varies by no more than rounding."""
    return np.asarray(rows.max(axis=0) / 2 - rows.min(axis=0) / 2 <= rounding_of(rows) / 2)


def mean_and_std(rows: Floats) -> tuple[Floats, Floats]:
    """Of each column, without overflow. A constant one gets its middle value, and 1."""
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    size = np.ldexp(0.5, np.frexp(np.maximum(high, -low))[1])  # a power of two divides exactly
    shrunk, constant = rows / size, is_constant(rows)
    mean, std = size * shrunk.mean(axis=0), size * shrunk.std(axis=0)
    return np.where(constant, low + (high / 2 - low / 2), mean), np.where(constant, 1.0, std)
