"""The search for the likeliest unmixing, and a check of the kind of source that a user imposed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .descent import descend
from .kinds import kurtoses
from .likelihood import Point, Recording

_FLAT = -0.3  # an excess kurtosis that is clearly negative
_SAME_SOURCE = 0.98  # the correlation from which two estimates are of one source
# A search on a subset needs this many samples for each entry of W, and this many in all. It is
# worth while if that leaves more than the least thinning.
_SAMPLES_AN_ENTRY, _LEAST_SAMPLES = 12, 4000
_LEAST_THINNING, _MOST_THINNING = 3, 16
_ROUGH_STEPS = 100  # the most for a descent that only prepares another
_CLEAR_GAIN = 1.01  # the factor by which a second solution's squared kurtoses must be larger


class Found(NamedTuple):
    """Where a search ended, which sources it took as super-Gaussian, and how many steps it took."""

    point: Point
    peaked: NDArray[Any]
    steps: int


def search(recording: Recording, start: Floats, kind: str, tol: float, max_steps: int) -> Found:
    """Maximise the likelihood from the unmixing matrix `start`. The rest are as in `unmix`."""
    peaked, early_steps = np.full(len(start), kind != "sub"), 0
    # Most of the way can be gone on a subset of the samples.
    subset = max(_SAMPLES_AN_ENTRY * len(start) ** 2, _LEAST_SAMPLES)
    every = min(len(recording.X) // subset, _MOST_THINNING)
    if every > _LEAST_THINNING:
        rough_tol, rough_steps = max(tol, 1e-2), min(max_steps, _ROUGH_STEPS)
        point, peaked, early_steps = descend(
            recording.thinned(every), start, peaked, kind, rough_tol, rough_steps
        )
        start = point.W
    point, peaked, steps = descend(recording, start, peaked, kind, tol, max_steps - early_steps)
    steps += early_steps
    if kind == "auto" and (flat := peaked & (kurtoses(recording, point) < _FLAT)).any():
        # A mixture of on/off sources can have a peak, but it has their negative kurtosis. So hold
        # those sources sub-Gaussian for a while, search freely again, and keep the less Gaussian
        # solution. Any kind but "auto" leaves the mask as it is given.
        left = max_steps - steps
        held = Found(
            *descend(recording, point.W, peaked ^ flat, "sub", 1e-3, min(left, _ROUGH_STEPS))
        )
        other = Found(*descend(recording, held.point.W, held.peaked, kind, tol, left - held.steps))
        steps += held.steps + other.steps
        before, after = (
            np.square(kurtoses(recording, each)).sum() for each in (point, other.point)
        )
        if after > _CLEAR_GAIN * before:
            point, peaked = other.point, other.peaked
    return Found(point, peaked, steps)


def missed_sources(recording: Recording, start: Floats, point: Point, kind: str) -> int:
    """Return how many sources of the other kind a search with this `kind` has left mixed.

    The gradient vanishes at such a point too, since under the wrong density a mixture is likelier
    than its sources. So unless every source is clearly of this kind, the result is compared with
    that of a search with "auto" from the same start.
    """
    sign, noise = (1 if kind == "super" else -1), recording.peakedness_noise(len(start))
    if ((sign * point.peakedness() > noise) & (sign * kurtoses(recording, point) > 0)).all():
        return 0
    free = search(recording, start, "auto", 1e-4, 300).point
    sizes = np.sqrt(np.outer(free.covariance.diagonal(), point.covariance.diagonal()))
    # Each of its sources' largest correlation with one of the sources that were found.
    closest = np.abs(free.W @ recording.correlation @ point.W.T / sizes).max(axis=1)
    return int(((sign * free.peakedness() < -noise) & (closest < _SAME_SOURCE)).sum())
