"""The relative-gradient rule, for streams."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.stored import stored_as
from .kinds import KINDS

_FAR = 30  # from a size of 1; the rule alone needs up to 1/rate samples for each factor of e


@stored_as("ica.Online")
class Online:
    """W ← W + rate (I − φ(y) yᵀ) W for each sample, with y = W (x − mean).

    The path of W·A does not depend on the mixing matrix A. A sample with rate·φ(y)·y over ½ has its
    step cut to that.

    Args:
        unmixing: The first W, or the number of channels for the identity. In the identity, a
            channel whose first values are far from a size of 1 gets the inverse of their size.
        rate: η. It can be changed between updates.
        kind: φ is tanh y for "super"-Gaussian sources and y − tanh y for "sub"; "auto" chooses for
            each.
        center: Follow the mean, and take it out.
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
                check.integer("unmixing, as a number of channels,", unmixing, most=10**4)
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
        self.mean, self._moments = np.zeros(size), np.zeros((size, 3))

    def update(self, X: ArrayLike) -> Floats:
        """Learn from the rows of X in turn. Returns each one's sources, as W then stood."""
        rows = check.rows("X", X, len(self.mean), "the unmixing", "channels")
        if not check.positive("rate", self.rate) < 0.5:
            raise ValueError(f"rate must be below 0.5, not {self.rate:g}")
        sizes = self._first_sizes(rows) if self._unscaled else np.zeros(len(self.mean))
        factor = _FAR if len(rows) >= 8 else _FAR**2  # a few values may be small by chance
        far = (sizes > factor) | ((sizes > 0) & (sizes < 1 / factor))
        state = self.unmixing / np.where(far, sizes, 1), self.mean.copy(), self._moments.copy()
        sources = _core.learn_sources(
            rows, *state, self.seen, self.rate, self.center, KINDS[self.kind]
        )
        if not np.abs(state[0]).max() < 1e150 or not np.isfinite(sources).all():
            raise ArithmeticError(
                "W has overflowed, as it does on a constant or copied channel; unmix reduces the "
                "rank"
            )
        (self.unmixing, self.mean, self._moments), self.seen = state, self.seen + len(rows)
        self._unscaled = self._unscaled and not sizes.any()
        return sources

    def _first_sizes(self, rows: Floats) -> Floats:
        """Each channel's mean distance from its centre."""
        if not self.center:
            return np.asarray(np.abs(rows).mean(axis=0, dtype=float))
        centre = self.mean if self.seen else np.median(rows, axis=0)
        return np.asarray(np.abs(rows - centre).mean(axis=0, dtype=float))

    def __repr__(self) -> str:
        return f"Online(channels={len(self.mean)}, rate={self.rate:g}, seen={self.seen:,})"
