"""Numerical derivatives by finite differences, for functions that are exact to rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import Floats


def derivative(function: Callable[[Any], Floats], scale: Any) -> Floats:
    """The derivative at 0 of a function in float64, by central differences of order four.

    The step is scale/1024, which leaves the truncation and rounding errors both near 10⁻¹².

    Args:
        function: Takes a displacement h, with the shape of `scale`, and returns an array.
        scale: The distance over which the function is smooth. It may be an array that broadcasts
            against the result, to give each row a step of its own.
    """
    h = scale * 2.0**-10
    near, far = function(h) - function(-h), function(2 * h) - function(-2 * h)
    return np.asarray((8 * near - far) / (12 * h))
