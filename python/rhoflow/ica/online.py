"""The relative-gradient rule, for streams."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .. import _core
from .._checks import Floats
from .kinds import KINDS


class Online:
    """W ← W + rate (I − φ(y) yᵀ) W for each sample, with y = W (x − mean).

    The path of W·A does not depend on the mixing matrix A. A sample with rate·φ(y)·y over ½ has its
    step cut to that.

    Args:
        unmixing: The first W, or the number of channels for the identity. It should bring the data
            to a size near 1; each factor of e off costs up to 1/rate samples.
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
        if isinstance(unmixing, (int, np.integer)):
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
        state = self.unmixing.copy(), self.mean.copy(), self._moments.copy()
        sources = _core.learn_sources(
            rows, *state, self.seen, self.rate, self.center, KINDS[self.kind]
        )
        if not np.abs(state[0]).max() < 1e150 or not np.isfinite(sources).all():
            raise ArithmeticError(
                "W has overflowed, as it does on a constant or copied channel; unmix reduces the "
                "rank"
            )
        (self.unmixing, self.mean, self._moments), self.seen = state, self.seen + len(rows)
        return sources

    def __repr__(self) -> str:
        return f"Online(channels={len(self.mean)}, rate={self.rate:g}, seen={self.seen:,})"
