"""Which sources are super-Gaussian, as the search goes on.

At first every source is a mixture, near to a Gaussian. A kind that is chosen for it by chance makes
the search find more of that chance, and stay there. So until the search settles, a source changes
its kind only on evidence; those without any go by their joint kurtosis, which no rotation changes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import thinned
from .._base.checks import Floats
from .likelihood import Point, Recording

KINDS = {"auto": 0, "super": 1, "sub": -1}
_MOST_FLIPS, _PATIENCE, _MOST_ROWS = 8, 60, 20_000


class Kinds:
    def __init__(self, recording: Recording, sources: int, tol: float) -> None:
        self.recording, self.near = recording, max(tol, 1e-3)
        self.counts, self.waited, self.settled = np.zeros(sources, int), 0, False

    def flips(self, point: Point, peaked: NDArray[Any]) -> NDArray[Any]:
        """The sources that should change now. One near to a Gaussian may do so only a few times."""
        chance = self.recording.chance(len(peaked))
        against = np.where(peaked, -1, 1) * point.peakedness()
        flipped, self.waited = against > chance, self.waited + 1
        if not self.settled and (
            self.waited > _PATIENCE or np.abs(point.gradient(peaked)).max() <= self.near
        ):
            unsure, self.waited = np.abs(against) <= chance, 0
            score = self._kurtosis(point, unsure) if unsure.sum() > 1 else 0.0
            flipped |= unsure & (peaked != (score > 0)) & (abs(score) > 4)
            self.settled = not (flipped & (self.counts < 3)).any()
        flipped = (against > 0 if self.settled else flipped) & (self.counts < _MOST_FLIPS)
        self.counts += flipped
        return np.asarray(flipped)

    def _kurtosis(self, point: Point, chosen: NDArray[Any]) -> float:
        """Mardia's, in standard errors."""
        X, count = thinned(self.recording.X, _MOST_ROWS), int(chosen.sum())
        y = (X - self.recording.mean) * self.recording.scale @ point.W[chosen].T
        squares = (y @ np.linalg.pinv(y.T @ y / len(y), hermitian=True) * y).sum(axis=1)
        gaussian = count * (count + 2)
        return float(
            (np.square(squares).mean() - gaussian * (1 - 2 / len(y)))
            / np.sqrt(8 * gaussian / len(y))
        )


def kurtoses(recording: Recording, point: Point) -> Floats:
    """Each source's excess, from a few thousand rows."""
    rows = np.random.default_rng(0).integers(len(recording.X), size=4000)
    X = recording.X if len(recording.X) <= len(rows) else recording.X[rows]
    squares = np.square((X - recording.mean) * recording.scale @ point.W.T)
    return np.asarray(
        np.square(squares).mean(axis=0) / np.maximum(np.square(squares.mean(axis=0)), 1e-300) - 3
    )
