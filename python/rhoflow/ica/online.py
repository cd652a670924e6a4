"""ICA of a stream, one sample at a time, by the relative-gradient rule."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .kinds import KINDS

# A channel whose size is this factor away from 1 is rescaled at the start. The rule alone would
# need up to 1/rate samples for each factor of e.
_FAR = 30
_FEW_SAMPLES = 8  # fewer than this may all be small by accident, so they must be farther off
_MOST_CHANNELS = 10**4
_LARGEST_WEIGHT = 1e150  # the square of a larger one is close to overflow


@stored_as("ica.Online")
class Online:
    """Learns an unmixing matrix from a stream, by W ← W + rate (I − φ(y) yᵀ) W for each sample.

    Here y = W (x − mean) are the sample's sources. The rule is equivariant: the path of W·A does
    not depend on the mixing matrix A. If a sample has rate·φ(y)·y over ½, its step is shortened to
    make that ½.

    Args:
        unmixing: The first W, or the number of channels to start from the identity. In that case, a
            channel whose first values are far from a size of 1 is divided by their size.
        rate: The learning rate. The attribute `rate` can be changed between updates.
        kind: "super" for super-Gaussian sources, with φ = tanh y; "sub" for sub-Gaussian ones, with
            φ = y − tanh y; or "auto" to choose for each source.
        center: Whether to keep a running mean of the samples, and subtract it.

    Attributes:
        unmixing: The present W.
        mean: The running mean.
        seen: The number of samples so far.
    """

    def __init__(
        self,
        unmixing: int | ArrayLike,
        rate: float = 1e-3,
        *,
        kind: str = "auto",
        center: bool = True,
    ) -> None:
        self._unscaled = False  # whether W is an identity that has yet to meet the data
        if isinstance(unmixing, (int, np.integer)):
            self._unscaled = True
            unmixing = np.eye(
                check.integer("unmixing, as a number of channels,", unmixing, most=_MOST_CHANNELS)
            )
        self.unmixing: Floats = check.matrix("unmixing", unmixing, "(channels, channels)").astype(
            float
        )
        size = len(self.unmixing)
        if self.unmixing.shape != (size, size) or np.linalg.slogdet(self.unmixing)[0] == 0:
            raise ValueError(
                f"unmixing must be square and invertible, and this {self.unmixing.shape} matrix is "
                "not"
            )
        self.rate, self.kind = check.positive("rate", rate), check.one_of("kind", kind, KINDS)
        self.center, self.seen = check.flag("center", center), 0
        # For each source, `_moments` has the running means of 1 − tanh² y, y² and y tanh y.
        self.mean, self._moments = np.zeros(size), np.zeros((size, 3))

    def update(self, X: ArrayLike) -> Floats:
        """Learn from each sample of X (n, channels) in turn. Return its sources as W then stood."""
        samples = check.rows("X", X, len(self.mean), "the unmixing", "channels")
        if not check.positive("rate", self.rate) < 0.5:
            raise ValueError(f"rate must be below 0.5, not {self.rate:g}")
        sizes = self._first_sizes(samples) if self._unscaled else np.zeros(len(self.mean))
        factor = _FAR if len(samples) >= _FEW_SAMPLES else _FAR**2
        far = (sizes > factor) | ((sizes > 0) & (sizes < 1 / factor))
        # The core updates these copies in place. They are kept only if nothing has overflowed.
        state = self.unmixing / np.where(far, sizes, 1), self.mean.copy(), self._moments.copy()
        sources = _core.learn_ica_online(
            samples, *state, self.seen, self.rate, self.center, KINDS[self.kind]
        )
        if not np.abs(state[0]).max() < _LARGEST_WEIGHT or not np.isfinite(sources).all():
            raise ArithmeticError(
                "W has overflowed, as it does on a constant or copied channel; unmix reduces the "
                "rank"
            )
        (self.unmixing, self.mean, self._moments), self.seen = state, self.seen + len(samples)
        self._unscaled = self._unscaled and not sizes.any()
        return sources

    def _first_sizes(self, samples: Floats) -> Floats:
        """Return each channel's mean distance from its centre."""
        if not self.center:
            return np.asarray(np.abs(samples).mean(axis=0, dtype=float))
        centre = self.mean if self.seen else np.median(samples, axis=0)
        return np.asarray(np.abs(samples - centre).mean(axis=0, dtype=float))

    def __repr__(self) -> str:
        return f"Online(channels={len(self.mean)}, rate={self.rate:g}, seen={self.seen:,})"
