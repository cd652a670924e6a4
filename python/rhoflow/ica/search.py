"""The search for the likeliest unmixing, and the test of a kind of source that was imposed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .descent import descend
from .kinds import kurtoses
from .likelihood import Point, Recording

_FLAT = -0.3  # an excess kurtosis that is clearly negative
_SAME_SOURCE = 0.98  # the correlation from which two estimates are of one source


class Found(NamedTuple):
    point: Point
    peaked: NDArray[Any]
    steps: int


def search(recording: Recording, start: Floats, kind: str, tol: float, max_steps: int) -> Found:
    peaked, early = np.full(len(start), kind != "sub"), 0
    # Most of the way can be gone on a part of the samples.
    every = min(len(recording.X) // max(12 * len(start) ** 2, 4000), 16)
    if every > 3:
        point, peaked, early = descend(
            recording.thinned(every), start, peaked, kind, max(tol, 1e-2), min(max_steps, 100)
        )
        start = point.W
    point, peaked, steps = descend(recording, start, peaked, kind, tol, max_steps - early)
    steps += early
    if kind == "auto" and (flat := peaked & (kurtoses(recording, point) < _FLAT)).any():
        # A mixture of on/off sources can have a peak, but it has their negative kurtosis.
        turned = descend(
            recording, point.W, peaked ^ flat, "sub", 1e-3, min(max_steps - steps, 100)
        )
        other = descend(recording, turned[0].W, turned[1], kind, tol, max_steps - steps - turned[2])
        steps += turned[2] + other[2]
        before, after = (np.square(kurtoses(recording, each)).sum() for each in (point, other[0]))
        point, peaked = other[:2] if after > 1.01 * before else (point, peaked)
    return Found(point, peaked, steps)


def missed_sources(recording: Recording, start: Floats, point: Point, kind: str) -> int:
    """How many sources of the other kind a search with this one has left mixed.

    The gradient vanishes there too, since under the wrong density a mixture is likelier than its
    sources. So unless every source is clearly of this kind, a search with "auto" is compared.
    """
    sign, chance = (1 if kind == "super" else -1), recording.chance(len(start))
    if ((sign * point.peakedness() > chance) & (sign * kurtoses(recording, point) > 0)).all():
        return 0
    free = search(recording, start, "auto", 1e-4, 300).point
    sizes = np.sqrt(np.outer(free.covariance.diagonal(), point.covariance.diagonal()))
    closest = np.abs(free.W @ recording.correlation @ point.W.T / sizes).max(axis=1)
    return int(((sign * free.peakedness() < -chance) & (closest < _SAME_SOURCE)).sum())
