"""Derivatives of functions that are exact to rounding, by differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import Floats


def derivative(function: Callable[[Any], Floats], scale: Any) -> Floats:
    """At 0, of a float64 function that is smooth out to `scale`, which may be one for each row.

    The rule has order four, so its step leaves truncation and rounding both near 10⁻¹².
    """
    h = scale * 2.0**-10
    near, far = function(h) - function(-h), function(2 * h) - function(-2 * h)
    return np.asarray((8 * near - far) / (12 * h))
