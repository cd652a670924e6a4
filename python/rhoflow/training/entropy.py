"""The entropy of a law, from a sample of it."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import is_constant, mean_and_std
from .._base.checks import Floats

_NEIGHBOUR, _MOST_KINDS = 4, 16


def entropy_estimate(points: Floats) -> tuple[float, float]:
    """−∫ ρ log ρ and its standard error; −inf for points that coincide, or lie in a plane.

    It is the entropy of the Gaussian with the sample's covariance, and what Kozachenko and
    Leonenko's nearest neighbours find beyond that. Their large bias in many dimensions is taken out
    by comparing with a Gaussian sample of the same size. So it is best for laws near to a Gaussian.
    """
    from scipy.special import digamma

    count, dim = points.shape
    if count <= max(dim + 1, 2 * _NEIGHBOUR):
        return -math.inf, math.inf
    white, log_volume = _whitened(points.astype(float))
    if white is None:
        return -math.inf, math.inf
    # What the logarithm of a sample's volume falls short by, on average.
    log_volume -= (digamma((count - np.arange(1, dim + 1)) / 2) - math.log(count / 2)).sum() / 2
    used = min(count, 4096 if dim <= 4 else 1024)  # a tree is slow in many dimensions
    reference, spread = _gaussian_reference(count, used, dim)
    gaussian = dim / 2 * math.log(2 * math.pi * math.e) + log_volume
    return gaussian + _log_spacing(white, used) - reference, math.hypot(
        spread, math.sqrt(dim / 2 / count)
    )


def conditional_entropy(points: Floats, free: NDArray[np.bool_]) -> float:
    """Of the `free` columns, given the others."""
    if not free.any():
        return 0.0
    fixed, kinds = points[:, ~free & (np.ptp(points, axis=0) > 0)], np.zeros(len(points), int)
    if fixed.size:
        kinds = np.unique(fixed, axis=0, return_inverse=True)[1]
    if kinds.max() < _MOST_KINDS:
        groups = [points[kinds == kind][:, free] for kind in range(kinds.max() + 1)]
        return sum(len(group) * entropy_estimate(group)[0] for group in groups) / len(points)
    return entropy_estimate(np.hstack([fixed, points[:, free]]))[0] - entropy_estimate(fixed)[0]


def _whitened(points: Floats) -> tuple[Floats | None, float]:
    if is_constant(points).any():
        return None, -math.inf
    # Columns in unlike units must not pass for a flat cloud.
    mean, std = mean_and_std(points)
    centred = (points - mean) / std
    variances, axes = np.linalg.eigh(_core.product(centred.T, centred) / len(points))
    if not variances[0] > 1e-14 * variances[-1]:
        return None, -math.inf
    log_volume = float(np.log(variances).sum() / 2 + np.log(std).sum())
    return _core.product(centred, axes / np.sqrt(variances)), log_volume


def _log_spacing(white: Floats, used: int) -> float:
    from scipy.spatial import KDTree

    some = white[np.random.default_rng(0).permutation(len(white))[:used]]
    distances = KDTree(some).query(some, [_NEIGHBOUR + 1], workers=_core.thread_limit())[0]
    return white.shape[1] * float(np.log(distances).mean()) if distances.all() else -math.inf


@lru_cache(maxsize=16)
def _gaussian_reference(count: int, used: int, dim: int) -> tuple[float, float]:
    samples = (
        _whitened(_core.normals(0, False, draw, min(count, 8 * used), dim))[0] for draw in range(8)
    )
    found = [_log_spacing(white, used) for white in samples if white is not None]
    return float(np.mean(found)), float(np.std(found, ddof=1))
