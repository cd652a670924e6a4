"""Chooses the spacing of central differences, for a potential that was given no gradient."""

from collections.abc import Callable

import numpy as np

from .._base.checks import Floats

USUAL_SPACING = 1e-5  # for a potential that varies on a length near 1
# The spacings that are tried form a ladder. The ratio of its rungs is no ratio of small whole
# numbers, so that two differences which are mere rounding cannot agree by accident.
_RATIO = 3.7
_RUNGS = 20  # below the first one tried, and twice as many above it
# The search ends at a good relative disagreement, and never takes a spacing that is not usable.
_GOOD, _USABLE = 1e-8, 1e-3


def spacing_for(
    gradient: Callable[[Floats, Floats], Floats], x: Floats, spread: Floats | float
) -> Floats:
    """Return, for each axis, a spacing at which the differences agree with those at a finer one.

    The search starts from a spacing that suits the points' extent, and goes both ways. If it always
    started from 10⁻⁵, it could step over a small well and find the potential smooth.

    Args:
        gradient: Gives the central differences (n, d) for some points and each axis's spacing.
        x: Points (n, d) near which the gradient will be needed.
        spread: The extent that they will gain on each axis as they move.
    """
    extent, distance = np.maximum(np.ptp(x, axis=0), spread), np.abs(x).max(axis=0)
    points = x + extent * np.random.default_rng(0).uniform(0, 0.05, x.shape)
    lengths = np.where(extent > 0, extent, distance)
    lengths = np.where(lengths > 0, lengths, lengths.max())
    first, best = _usual_for(lengths), _usual_for(np.maximum(lengths, np.minimum(distance, 1.0)))
    finest = np.minimum(first, 1e-10 * np.maximum(extent, distance))
    widest = 1e3 * np.maximum(np.maximum(first, _usual_for(distance)), USUAL_SPACING)
    least_error, is_searching = np.full(len(first), _USABLE), np.ones(len(first), bool)
    for rung in sorted(range(-_RUNGS, 2 * _RUNGS), key=abs):
        wanted = first * _RATIO**rung
        is_tried = is_searching & (finest <= wanted) & (wanted <= widest)
        if not is_tried.any():
            continue
        spacing = np.where(is_tried, wanted, best)
        with np.errstate(all="ignore"):
            error = _disagreement(gradient(points, spacing), gradient(points, spacing / _RATIO))
        is_better = is_tried & (error < least_error)
        best = np.where(is_better, spacing, best)
        least_error = np.where(is_better, error, least_error)
        # A slope of exactly 0 ends the search, unless the spacing may be too fine to show one.
        is_flat = is_tried & np.isnan(error) & (1e3 * spacing >= 0.99 * widest)
        is_searching &= (least_error > _GOOD) & ~is_flat
        if not is_searching.any():
            break
    return best


def _disagreement(coarse: Floats, fine: Floats) -> Floats:
    """Return the largest relative gap between two estimates of the gradients, on each axis.

    It is NaN where both are 0 throughout, and inf where most points have no finite gradient.
    """
    is_sound = np.isfinite(coarse - fine)
    gap, size = (
        np.abs(part).max(axis=0, where=is_sound, initial=0) for part in (coarse - fine, fine)
    )
    return np.where(is_sound.mean(axis=0) > 0.5, gap / size, np.inf)


def _usual_for(lengths: Floats) -> Floats:
    """Return the usual spacing, scaled by the length on any axis where that is far from 1."""
    is_ordinary = (lengths == 0) | ((lengths > 0.1) & (lengths < 1e3))
    return np.asarray(USUAL_SPACING * np.where(is_ordinary, 1.0, lengths))
