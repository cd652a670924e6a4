"""The likelihood of sources y = W x, with its relative gradient and curvature.

A super-Gaussian source has the density 1/cosh y, so φ = tanh y. A sub-Gaussian one has
exp(−y²/2) cosh y, so φ = y − tanh y. Here x is standardised channel by channel.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import bands, thinned
from .._base.checks import Floats

_LEAST_CURVATURE = 1e-2


class Recording:
    def __init__(self, X: Floats) -> None:
        self.X, self.mean = X, np.einsum("nc->c", X, dtype=float) / len(X)
        # A rough size is enough to keep the squares in range.
        size = np.abs(thinned(X, 1000) - self.mean).max(axis=0)
        if (np.abs(self.mean) > 1e3 * size).any():  # the sum's rounding grows with the offset
            parts = (X[band] - self.mean for band in bands(len(X), 4096))
            self.mean = self.mean + sum(part.sum(axis=0) for part in parts) / len(X)
        self.scale = 1 / np.where(size > 1e-300, size, 1.0)
        covariance = self.means(np.eye(X.shape[1]), linear=True)[:, :-2]
        if not np.isfinite(covariance).all():
            raise ValueError(
                "X has a few values so far from the rest that its covariance overflows"
            )
        std = np.sqrt(covariance.diagonal())
        # What rounding alone makes of a constant, or leaves of a combination that vanishes.
        self.noise = float(np.finfo(X.dtype).eps) * np.abs(self.mean) * self.scale
        varies = (X[0] != X).any(axis=0) if (std < 1e6 * self.noise).any() else std > 0
        varies &= std > self.noise
        factor = np.divide(1, std, where=varies, out=np.zeros_like(std))
        self.scale, self.noise = self.scale * factor, self.noise * factor
        self.correlation = (covariance + covariance.T) / 2 * np.outer(factor, factor)

    def thinned(self, every: int) -> "Recording":
        """Some rows at random, standardised as all of them are."""
        part = copy.copy(self)
        rows = np.random.default_rng(0).integers(len(self.X), size=len(self.X) // every)
        part.X = self.X[np.sort(rows)]
        part.correlation = part.means(np.eye(len(self.mean)), linear=True)[:, :-2]
        return part

    def chance(self, sources: int) -> float:
        """The most peakedness that the search finds in Gaussian samples, as measured."""
        return float((0.5 + 1.5 * sources**0.5) / len(self.X) ** 0.5)

    def means(self, W: Floats, *, linear: bool = False) -> Floats:
        return _core.source_moments(self.X, self.mean, self.scale, W, linear)


class Point(NamedTuple):
    """W, and the means over the samples that do not depend on the kinds of source."""

    W: Floats
    log_volume: float  # log |det W|, from the start
    covariance: Floats  # E[y yᵀ]
    products: Floats  # E[tanh(y) yᵀ]
    log_cosh: Floats
    slopes: Floats  # E[tanh′ y]

    @classmethod
    def at(cls, recording: Recording, W: Floats, log_volume: float) -> "Point":
        means = recording.means(W)
        return cls(
            W,
            log_volume,
            W @ recording.correlation @ W.T,
            means[:, :-2] @ W.T,
            means[:, -2],
            1 - means[:, -1],
        )

    def peakedness(self) -> Floats:
        """Positive where tanh is a stable score, and 0 for a Gaussian."""
        return self.slopes * self.covariance.diagonal() - self.products.diagonal()

    def loss(self, peaked: NDArray[Any]) -> float:
        return float(
            np.where(peaked, self.log_cosh, self.covariance.diagonal() / 2 - self.log_cosh).sum()
            - self.log_volume
        )

    def gradient(self, peaked: NDArray[Any]) -> Floats:
        """E[φ(y) yᵀ] − I"""
        means = np.where(peaked[:, None], self.products, self.covariance - self.products)
        return means - np.eye(len(peaked))

    def newton(self, peaked: NDArray[Any], gradient: Floats) -> Floats:
        """Solves with the curvature of independent sources: a 2 × 2 block for each pair."""
        slopes = np.where(peaked, self.slopes, 1 - self.slopes)
        variances = self.covariance.diagonal()
        h = np.outer(slopes, variances)
        h += np.maximum(_LEAST_CURVATURE - (h + h.T - np.sqrt(np.square(h - h.T) + 4)) / 2, 0)
        step = (h.T * gradient - gradient.T) / (h * h.T - 1)
        # A source's own scale has the curvature 1 + E[φ′ y²], in which E[y² tanh′ y] is near 0.3.
        np.fill_diagonal(
            step, gradient.diagonal() / np.where(peaked, 1.3, 1 + np.maximum(variances - 0.3, 0))
        )
        return np.asarray(step)
