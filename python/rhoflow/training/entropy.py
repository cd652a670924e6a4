"""Estimates the entropy of a law from a sample of it, for the free energy."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import is_constant, mean_and_std
from .._base.checks import Floats

_NEIGHBOUR = 4  # a point's spacing is the distance to its fourth nearest neighbour
_MOST_GROUPS = 16  # fixed columns with no more distinct values than this count as discrete
# Neighbours are sought among at most this many points; fewer in many dimensions, where a tree is
# slow.
_MOST_POINTS, _MOST_POINTS_IN_MANY_DIMS, _FEW_DIMS = 4096, 1024, 4
_REFERENCE_DRAWS = 8  # Gaussian samples, whose scatter gives the standard error
_FLAT = 1e-14  # a cloud lies in a plane if the ratio of its extreme variances is below this


def entropy_estimate(points: Floats) -> tuple[float, float]:
    """The entropy −∫ ρ log ρ of the law of `points`, (count, dim), and its standard error.

    The estimate is the entropy of the Gaussian with the sample's covariance, plus a correction from
    Kozachenko and Leonenko's nearest-neighbour estimator. That estimator has a large bias in many
    dimensions, which is taken out by comparing with a Gaussian sample of the same size. So the
    result is best for laws near to a Gaussian. It is −inf for points that coincide or lie in a
    plane.
    """
    from scipy.special import digamma

    count, dim = points.shape
    if count <= max(dim + 1, 2 * _NEIGHBOUR):
        return -math.inf, math.inf
    white, log_volume = _whitened(points.astype(float))
    if white is None:
        return -math.inf, math.inf
    # A sample's covariance underestimates the logarithm of the volume, by this on average.
    log_volume -= (digamma((count - np.arange(1, dim + 1)) / 2) - math.log(count / 2)).sum() / 2
    used = min(count, _MOST_POINTS if dim <= _FEW_DIMS else _MOST_POINTS_IN_MANY_DIMS)
    reference, spread = _gaussian_reference(count, used, dim)
    gaussian = dim / 2 * math.log(2 * math.pi * math.e) + log_volume
    return gaussian + _log_spacing(white, used) - reference, math.hypot(
        spread, math.sqrt(dim / 2 / count)
    )


def conditional_entropy(points: Floats, free: NDArray[np.bool_]) -> float:
    """The entropy of the columns that the mask `free` selects, given the other columns.

    If the others take few values, it is the mean over the groups of points that share one.
    Otherwise it is the joint entropy less that of the others.
    """
    if not free.any():
        return 0.0
    fixed, group_of = points[:, ~free & (np.ptp(points, axis=0) > 0)], np.zeros(len(points), int)
    if fixed.size:
        group_of = np.unique(fixed, axis=0, return_inverse=True)[1]
    if group_of.max() < _MOST_GROUPS:
        groups = [points[group_of == number][:, free] for number in range(group_of.max() + 1)]
        return sum(len(group) * entropy_estimate(group)[0] for group in groups) / len(points)
    return entropy_estimate(np.hstack([fixed, points[:, free]]))[0] - entropy_estimate(fixed)[0]


def _whitened(points: Floats) -> tuple[Floats | None, float]:
    """The points with zero mean and unit covariance, and ½ log det of their first covariance.

    A cloud that lies in a plane gives None and −inf.
    """
    if is_constant(points).any():
        return None, -math.inf
    # Each column is standardised first, so that unlike scales do not pass for a flat cloud.
    mean, std = mean_and_std(points)
    centred = (points - mean) / std
    variances, axes = np.linalg.eigh(_core.product(centred.T, centred) / len(points))
    if not variances[0] > _FLAT * variances[-1]:
        return None, -math.inf
    log_volume = float(np.log(variances).sum() / 2 + np.log(std).sum())
    return _core.product(centred, axes / np.sqrt(variances)), log_volume


def _log_spacing(white: Floats, used: int) -> float:
    """The dimension times the mean logarithm of the spacing, among `used` of the points."""
    from scipy.spatial import KDTree

    some = white[np.random.default_rng(0).permutation(len(white))[:used]]
    distances = KDTree(some).query(some, [_NEIGHBOUR + 1], workers=_core.thread_limit())[0]
    return white.shape[1] * float(np.log(distances).mean()) if distances.all() else -math.inf


@lru_cache(maxsize=16)
def _gaussian_reference(count: int, used: int, dim: int) -> tuple[float, float]:
    """The mean and the standard deviation of `_log_spacing` over Gaussian samples."""
    samples = (
        _whitened(_core.normals(0, False, draw, min(count, 8 * used), dim))[0]
        for draw in range(_REFERENCE_DRAWS)
    )
    found = [_log_spacing(white, used) for white in samples if white is not None]
    return float(np.mean(found)), float(np.std(found, ddof=1))
