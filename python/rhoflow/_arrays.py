"""Small things that are done to arrays in many places."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import Floats


def bands(count: int, size: int) -> Iterator[slice]:
    """So many rows, `size` at a time."""
    return (slice(first, first + size) for first in range(0, count, size))


def thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many, evenly spaced."""
    return rows[:: -(-len(rows) // most)]


def rms(values: Floats) -> float:
    return math.sqrt(np.square(values).mean())


def mean_and_std(rows: Floats) -> tuple[Floats, Floats]:
    """Of each column, without overflow. A constant one gets exactly itself, and 1."""
    varies = rows.max(axis=0) > rows.min(axis=0)
    size = np.where(varies, np.abs(rows).max(axis=0), 1).astype(np.float64)
    shrunk = rows / size * varies
    mean, std = size * shrunk.mean(axis=0), size * shrunk.std(axis=0)
    return np.where(varies, mean, rows[0]), np.where(varies, std, 1.0)
