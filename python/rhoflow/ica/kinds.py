"""Decides, as the search goes on, which sources are super-Gaussian and which are sub-Gaussian.

At first every source is a mixture, and so is near to a Gaussian. If its kind were chosen from
sampling noise, the search would seek out more of that noise and stay there. So until the search
settles, a source changes its kind only on clear evidence. The sources that have none are judged
together by their joint kurtosis, which no rotation changes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import thinned
from .._base.checks import Floats
from .likelihood import Point, Recording

KINDS = {"auto": 0, "super": 1, "sub": -1}  # with the core's code for each
_MOST_FLIPS = 8  # for one source; one that is near to a Gaussian could flip for ever
_EARLY_FLIPS = 3  # a source that has flipped this often no longer keeps the search from settling
# The unsure sources are judged together once the gradient is this small, or after so many steps.
_SMALL_GRADIENT, _PATIENCE = 1e-3, 60
_SIGNIFICANT = 4  # standard errors, for their joint kurtosis
_JOINT_SAMPLES, _SINGLE_SAMPLES = 20_000, 4000  # the most for a joint kurtosis, and a source's own


class Kinds:
    """Keeps the history by which one descent chooses the kinds of its sources.

    Attributes:
        flip_counts: How often each source has changed its kind.
        waited: The number of steps since the unsure sources were last judged together.
        settled: Whether that judgement is over. From then on, any evidence changes a kind.
    """

    def __init__(self, recording: Recording, sources: int, tol: float) -> None:
        self.recording, self.small_gradient = recording, max(tol, _SMALL_GRADIENT)
        self.flip_counts, self.waited, self.settled = np.zeros(sources, int), 0, False

    def flips(self, point: Point, peaked: NDArray[Any]) -> NDArray[Any]:
        """Return a mask of the sources that should change their kind at this step."""
        noise = self.recording.peakedness_noise(len(peaked))
        # Each source's evidence against the kind that it has.
        against = np.where(peaked, -1, 1) * point.peakedness()
        flipped, self.waited = against > noise, self.waited + 1
        if not self.settled and (
            self.waited > _PATIENCE or np.abs(point.gradient(peaked)).max() <= self.small_gradient
        ):
            unsure, self.waited = np.abs(against) <= noise, 0
            score = self._joint_kurtosis(point, unsure) if unsure.sum() > 1 else 0.0
            flipped |= unsure & (peaked != (score > 0)) & (abs(score) > _SIGNIFICANT)
            self.settled = not (flipped & (self.flip_counts < _EARLY_FLIPS)).any()
        flipped = (against > 0 if self.settled else flipped) & (self.flip_counts < _MOST_FLIPS)
        self.flip_counts += flipped
        return np.asarray(flipped)

    def _joint_kurtosis(self, point: Point, chosen: NDArray[Any]) -> float:
        """Return the excess of Mardia's kurtosis for the chosen sources, in standard errors."""
        X, count = thinned(self.recording.X, _JOINT_SAMPLES), int(chosen.sum())
        y = (X - self.recording.mean) * self.recording.scale @ point.W[chosen].T
        squares = (y @ np.linalg.pinv(y.T @ y / len(y), hermitian=True) * y).sum(axis=1)
        gaussian = count * (count + 2)
        return float(
            (np.square(squares).mean() - gaussian * (1 - 2 / len(y)))
            / np.sqrt(8 * gaussian / len(y))
        )


def kurtoses(recording: Recording, point: Point) -> Floats:
    """Return each source's excess kurtosis E[y⁴]/E[y²]² − 3, from a few thousand samples."""
    chosen = np.random.default_rng(0).integers(len(recording.X), size=_SINGLE_SAMPLES)
    X = recording.X if len(recording.X) <= len(chosen) else recording.X[chosen]
    squares = np.square((X - recording.mean) * recording.scale @ point.W.T)
    return np.asarray(
        np.square(squares).mean(axis=0) / np.maximum(np.square(squares.mean(axis=0)), 1e-300) - 3
    )
