"""The convolution W∗ρ of an interaction with a density on a grid, by FFT."""

from functools import cached_property, lru_cache

import numpy as np

from .. import _core
from .._base.checks import Floats
from .grid import Grid, finite_at, lattice
from .gridded_energy import CACHED_TIMES
from .potential import Potential

_POINTS_AT_ONCE = 2**18  # bounds the memory that evaluating W takes
_SLOWEST_DECAY = 0.95  # the largest ratio of successive changes that counts as converging


class Convolution:
    """Call it with a density and the time for W∗ρ, which has the grid's shape."""

    def __init__(self, interaction: Potential, grid: Grid) -> None:
        self.interaction, self.grid = interaction, grid
        self._spectrum = lru_cache(CACHED_TIMES)(self._spectrum_at)

    def __call__(self, density: Floats, t: float) -> Floats:
        from scipy import fft

        spectrum = self._spectrum(t if self.interaction.timed else 0.0)
        workers = _core.thread_limit()
        # The axes are transformed one at a time, so that no line of mere padding is transformed.
        waves = fft.rfft(density, self._padded[-1], workers=workers)
        for axis in reversed(range(self.grid.dim - 1)):
            waves = fft.fft(waves, self._padded[axis], axis, overwrite_x=True, workers=workers)
        waves *= spectrum
        for axis in range(self.grid.dim - 1):
            waves = fft.ifft(waves, axis=axis, overwrite_x=True, workers=workers)
            waves = waves[(slice(None),) * axis + (slice(density.shape[axis]),)]
        values = fft.irfft(waves, self._padded[-1], workers=workers)
        return np.asarray(values[..., : density.shape[-1]])

    @cached_property
    def _padded(self) -> tuple[int, ...]:
        """The transform's shape. An axis between walls is padded, so that no sum wraps round."""
        from scipy.fft import next_fast_len

        axes = zip(self.grid.shape, self.grid.periodic, strict=True)
        return tuple(
            count if wraps else next_fast_len(2 * count - 1, real=True) for count, wraps in axes
        )

    def _spectrum_at(self, t: float) -> Floats:
        """Return the transform of W times a cell's volume. It is real, since W is even."""
        from scipy import fft

        grid, values = self.grid, np.empty(self._padded)
        # The differences come in the FFT's order: 0, 1, 2, ..., and then ..., −2, −1.
        steps = (np.r_[0 : size // 2 + 1, size // 2 + 1 - size : 0] for size in self._padded)
        axes = [
            np.clip(step, 1 - count, count - 1) * width
            for step, count, width in zip(steps, grid.shape, grid.spacing, strict=True)
        ]
        slab = max(1, _POINTS_AT_ONCE // values[0].size)
        for first in range(0, len(values), slab):
            gaps = lattice([axes[0][first : first + slab], *axes[1:]])
            found = self.interaction._values(gaps, t)
            if first == 0 and not np.isfinite(found[0]):
                found[0] = self._singular_mean(t)
            finite_at("interaction", found, gaps)
            values[first : first + slab] = found.reshape(-1, *values.shape[1:])
        return np.asarray(fft.rfftn(values, workers=_core.thread_limit()).real * grid.cell_volume)

    def _singular_mean(self, t: float) -> float:
        """Return W's mean over the cell at 0, which stands in for a W(0) that is not finite.

        It is the limit of finer and finer midpoint sums, whose changes must die away.
        """
        cells = (
            lattice([(np.arange(n) + 0.5 - n / 2) / n * h for h in self.grid.spacing])
            for n in (8, 16, 32)
        )
        means = [float(self.interaction._values(x, t).mean()) for x in cells]
        first, second = np.diff(means)
        if not abs(second) <= _SLOWEST_DECAY * abs(first):
            raise ValueError(
                "the interaction is too singular at 0 to have a mean over a cell; soften it"
            )
        # Aitken's extrapolation gives the limit.
        return float(means[2] + second**2 / (first - second)) if second else means[2]
