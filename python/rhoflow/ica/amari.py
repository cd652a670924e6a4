"""Amari's index, which says how far a matrix is from a scaled permutation."""

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check


def amari_index(P: ArrayLike) -> float:
    """Return Amari's index of P = unmixing @ mixing: 0 if the sources are separated, and at most 1.

    Each row and each column of the n × n matrix P gives Σ|P|/max|P| − 1. The index is the sum of
    those, divided by 2n(n − 1).
    """
    sizes = np.abs(check.matrix("P", P, "(n, n)")).astype(float)
    if len(sizes) != sizes.shape[1]:
        raise ValueError(f"P must be square, not have shape {sizes.shape}")
    if not (sizes.any(axis=0).all() and sizes.any(axis=1).all()):
        raise ValueError("P has a row or a column of zeros")
    excess = sum(((sizes / sizes.max(axis, keepdims=True)).sum(axis) - 1).sum() for axis in (0, 1))
    return float(excess / (2 * len(sizes) * max(len(sizes) - 1, 1)))
