"""Turns the `grid` of a sweep into its list of points."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._base import checks as check

Point: TypeAlias = dict[str, Any]  # the keyword arguments of one call of the swept function

_MOST_POINTS = 10**7


def points_of(grid: Any) -> list[Point]:
    """The points of a grid, which is {name: values} for every combination, or a list of points."""
    points: list[Any] = []
    if isinstance(grid, Mapping):
        axes = [_axis(values) for values in grid.values()]
        check.integer("the number of points", math.prod(map(len, axes)), 0, _MOST_POINTS)
        points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    elif np.iterable(grid):
        points = list(grid)
    if not points or not all(map(_is_point, points)):
        raise ValueError(
            'grid must have a point or more, as {"width": [10, 100]} or [{"width": 10}] has, and '
            f"{grid!r} has none"
        )
    if any("error" in point for point in points):
        raise ValueError('grid cannot use the name "error": that column is for failures')
    # NumPy's scalars become Python's, so that a folder knows a point however it was written.
    return [{k: v.item() if isinstance(v, np.generic) else v for k, v in p.items()} for p in points]


def _axis(values: Any) -> list[Any]:
    """The values of one setting. A string, a dict or anything not iterable is a single value."""
    is_many = np.iterable(values) and not isinstance(values, (str, Mapping))
    return list(values) if is_many else [values]


def _is_point(point: Any) -> bool:
    return isinstance(point, Mapping) and all(isinstance(name, str) for name in point)
