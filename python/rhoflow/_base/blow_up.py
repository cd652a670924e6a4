"""The size past which weights count as having blown up, for the formulas written in Python.

The core judges its own steps by their predictions; see `blow_up_limit` in cpp/simd.
"""

import numpy as np

from .checks import Floats

# The formulas take products of several weights, and their squares, which must not overflow.
LARGEST_WEIGHT = 1e18


def has_blown_up(weights: Floats) -> bool:
    """Whether any of the weights is NaN, or too large to give to a formula."""
    return not np.abs(weights).max() < LARGEST_WEIGHT
