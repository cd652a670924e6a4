"""The spacing for the central differences of a potential that has no gradient."""

from collections.abc import Callable

import numpy as np

from .._base.checks import Floats

USUAL_SPACING = 1e-5  # for a potential that varies on a length near 1
_RATIO = 3.7  # no ratio of small whole numbers, so that two rounded differences cannot agree by it
_RUNGS = 20
_GOOD, _USABLE = 1e-8, 1e-3  # relative disagreements


def spacing_for(
    gradient: Callable[[Floats, Floats], Floats], x: Floats, spread: Floats | float
) -> Floats:
    """For each axis, one at which `gradient(points, spacing)` agrees with that at a finer one.

    The search starts from the extent of the points x, or from the `spread` that they will gain, and
    goes both ways. Starting from 10⁻⁵ it could step over a small well, and find that smooth.
    """
    extent, distance = np.maximum(np.ptp(x, axis=0), spread), np.abs(x).max(axis=0)
    points = x + extent * np.random.default_rng(0).uniform(0, 0.05, x.shape)
    lengths = np.where(extent > 0, extent, distance)
    lengths = np.where(lengths > 0, lengths, lengths.max())
    first, best = _usual_for(lengths), _usual_for(np.maximum(lengths, np.minimum(distance, 1.0)))
    finest = np.minimum(first, 1e-10 * np.maximum(extent, distance))
    widest = 1e3 * np.maximum(np.maximum(first, _usual_for(distance)), USUAL_SPACING)
    least, is_open = np.full(len(first), _USABLE), np.ones(len(first), bool)
    for rung in sorted(range(-_RUNGS, 2 * _RUNGS), key=abs):
        wanted = first * _RATIO**rung
        is_tried = is_open & (finest <= wanted) & (wanted <= widest)
        if not is_tried.any():
            continue
        spacing = np.where(is_tried, wanted, best)
        with np.errstate(all="ignore"):
            error = _disagreement(gradient(points, spacing), gradient(points, spacing / _RATIO))
        is_better = is_tried & (error < least)
        best, least = np.where(is_better, spacing, best), np.where(is_better, error, least)
        # No slope at all is believed, unless the spacing may be too fine to show one.
        is_flat = is_tried & np.isnan(error) & (1e3 * spacing >= 0.99 * widest)
        is_open &= (least > _GOOD) & ~is_flat
        if not is_open.any():
            break
    return best


def _disagreement(coarse: Floats, fine: Floats) -> Floats:
    """Relative, on each axis: NaN where both are 0, and inf where most points have no gradient."""
    is_sound = np.isfinite(coarse - fine)
    gap, size = (
        np.abs(part).max(axis=0, where=is_sound, initial=0) for part in (coarse - fine, fine)
    )
    return np.where(is_sound.mean(axis=0) > 0.5, gap / size, np.inf)


def _usual_for(lengths: Floats) -> Floats:
    is_ordinary = (lengths == 0) | ((lengths > 0.1) & (lengths < 1e3))
    return np.asarray(USUAL_SPACING * np.where(is_ordinary, 1.0, lengths))
