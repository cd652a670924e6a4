"""The likelihood of sources y = W x, with its relative gradient and curvature.

A source of density p has the score φ = −(log p)′. A super-Gaussian source is given the density
1/cosh y, so φ = tanh y. A sub-Gaussian one is given exp(−y²/2) cosh y, so φ = y − tanh y. The mask
`peaked` says which sources are super-Gaussian. Here x is standardised channel by channel.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import bands, thinned
from .._base.checks import Floats

_LEAST_CURVATURE = 1e-2  # each block's eigenvalues are raised to this, so that its step descends
_SIZE_SAMPLES = 1000  # from which a channel's rough size is taken
_LARGE_OFFSET = 1e3  # a mean this many times the channel's size is refined in a second pass
_SAMPLES_AT_ONCE = 4096


class Recording:
    """Samples X, (n, channels), which are standardised as x = (X − mean)·scale without a copy.

    Attributes:
        mean: Each channel's mean.
        scale: The inverse of each channel's standard deviation, or 0 for a constant channel.
        noise: The size of each standardised channel's floating-point rounding. A constant channel,
            or a combination that should vanish, may seem to vary by this much.
        correlation: E[x xᵀ].
    """

    def __init__(self, X: Floats) -> None:
        self.X, self.mean = X, np.einsum("nc->c", X, dtype=float) / len(X)
        # Dividing by a rough size first keeps the squares from overflowing or underflowing.
        size = np.abs(thinned(X, _SIZE_SAMPLES) - self.mean).max(axis=0)
        if (np.abs(self.mean) > _LARGE_OFFSET * size).any():  # a sum's rounding grows with it
            parts = (X[band] - self.mean for band in bands(len(X), _SAMPLES_AT_ONCE))
            self.mean = self.mean + sum(part.sum(axis=0) for part in parts) / len(X)
        self.scale = 1 / np.where(size > 1e-300, size, 1.0)
        covariance = self._second_moments()
        if not np.isfinite(covariance).all():
            raise ValueError(
                "X has a few values so far from the rest that its covariance overflows"
            )
        std = np.sqrt(covariance.diagonal())
        self.noise = float(np.finfo(X.dtype).eps) * np.abs(self.mean) * self.scale
        varies = (X[0] != X).any(axis=0) if (std < 1e6 * self.noise).any() else std > 0
        varies &= std > self.noise
        factor = np.divide(1, std, where=varies, out=np.zeros_like(std))
        self.scale, self.noise = self.scale * factor, self.noise * factor
        self.correlation = (covariance + covariance.T) / 2 * np.outer(factor, factor)

    def thinned(self, every: int) -> "Recording":
        """Return a recording of one sample in `every`, drawn at random and standardised alike."""
        part = copy.copy(self)
        chosen = np.random.default_rng(0).integers(len(self.X), size=len(self.X) // every)
        part.X = self.X[np.sort(chosen)]
        part.correlation = part._second_moments()
        return part

    def peakedness_noise(self, sources: int) -> float:
        """Return the most peakedness that a search finds in Gaussian samples, as measured."""
        return float((0.5 + 1.5 * sources**0.5) / len(self.X) ** 0.5)

    def moments(self, W: Floats) -> Floats:
        """Return a row for each source y = W x: E[tanh(y) xᵀ], E[log cosh y] and E[tanh² y]."""
        return _core.source_moments(self.X, self.mean, self.scale, W, False)

    def _second_moments(self) -> Floats:
        """Return E[x xᵀ], which the core gives when y itself takes the place of tanh y."""
        identity = np.eye(len(self.mean))
        return _core.source_moments(self.X, self.mean, self.scale, identity, True)[:, :-2]


class Point(NamedTuple):
    """A point W of the search, with the means that the likelihood needs for any kind of source."""

    W: Floats
    log_volume: float  # log |det W|, less its value where the descent began
    covariance: Floats  # E[y yᵀ]
    products: Floats  # E[tanh(y) yᵀ]
    log_cosh: Floats  # E[log cosh y]
    slopes: Floats  # E[tanh′ y]

    @classmethod
    def at(cls, recording: Recording, W: Floats, log_volume: float) -> "Point":
        """Evaluate the means at W, (sources, channels), in one pass over the samples."""
        moments = recording.moments(W)
        return cls(
            W,
            log_volume,
            W @ recording.correlation @ W.T,
            moments[:, :-2] @ W.T,
            moments[:, -2],
            1 - moments[:, -1],
        )

    def peakedness(self) -> Floats:
        """Return E[tanh′ y] E[y²] − E[y tanh y] for each source.

        It is positive where tanh is a stable score, as for a super-Gaussian source, and 0 for a
        Gaussian.
        """
        return self.slopes * self.covariance.diagonal() - self.products.diagonal()

    def loss(self, peaked: NDArray[Any]) -> float:
        """Return the mean negative log-likelihood, up to a constant."""
        return float(
            np.where(peaked, self.log_cosh, self.covariance.diagonal() / 2 - self.log_cosh).sum()
            - self.log_volume
        )

    def gradient(self, peaked: NDArray[Any]) -> Floats:
        """Return the relative gradient E[φ(y) yᵀ] − I: that in Δ of the loss at (I + Δ) W."""
        moments = np.where(peaked[:, None], self.products, self.covariance - self.products)
        return moments - np.eye(len(peaked))

    def newton(self, peaked: NDArray[Any], gradient: Floats) -> Floats:
        """Return H⁻¹ gradient, for the Hessian H that the loss has if the sources are independent.

        That Hessian is block diagonal, with a 2 × 2 block for each pair of sources.
        """
        slopes = np.where(peaked, self.slopes, 1 - self.slopes)
        variances = self.covariance.diagonal()
        h = np.outer(slopes, variances)
        # The block of the pair (i, j) is [[hᵢⱼ, 1], [1, hⱼᵢ]]. Raise its smaller eigenvalue.
        h += np.maximum(_LEAST_CURVATURE - (h + h.T - np.sqrt(np.square(h - h.T) + 4)) / 2, 0)
        step = (h.T * gradient - gradient.T) / (h * h.T - 1)
        # A source's own scale has the curvature 1 + E[φ′ y²], in which E[y² tanh′ y] is near 0.3.
        np.fill_diagonal(
            step, gradient.diagonal() / np.where(peaked, 1.3, 1 + np.maximum(variances - 0.3, 0))
        )
        return np.asarray(step)
