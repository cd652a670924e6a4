"""W∗ρ on a grid, by FFT."""

from functools import cached_property, lru_cache

import numpy as np

from .. import _core
from .._base.checks import Floats
from .grid import Grid, finite_at, lattice
from .potential import Potential


class Convolution:
    def __init__(self, interaction: Potential, grid: Grid) -> None:
        self.interaction, self.grid = interaction, grid
        self._spectrum = lru_cache(3)(self._spectrum_at)

    def __call__(self, density: Floats, t: float) -> Floats:
        from scipy import fft

        spectrum, workers = self._spectrum(t * self.interaction.timed), _core.thread_limit()
        # Axis by axis, so that no transform runs over rows of padding alone.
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
        """Between walls, room for every difference of two centres."""
        from scipy.fft import next_fast_len

        axes = zip(self.grid.shape, self.grid.periodic, strict=True)
        return tuple(
            count if wraps else next_fast_len(2 * count - 1, real=True) for count, wraps in axes
        )

    def _spectrum_at(self, t: float) -> Floats:
        from scipy import fft

        grid, values = self.grid, np.empty(self._padded)
        steps = (np.arange(size) - size * (np.arange(size) > size // 2) for size in self._padded)
        axes = [
            np.clip(step, 1 - count, count - 1) * width
            for step, count, width in zip(steps, grid.shape, grid.spacing, strict=True)
        ]
        slab = max(1, 2**18 // values[0].size)
        for first in range(0, len(values), slab):
            gaps = lattice([axes[0][first : first + slab], *axes[1:]])
            found = self.interaction._evaluate(gaps, t, slopes=False)[0]
            if first == 0 and not np.isfinite(found[0]):
                found[0] = self._singular_mean(t)
            finite_at("interaction", found, gaps)
            values[first : first + slab] = found.reshape(-1, *values.shape[1:])
        return np.asarray(fft.rfftn(values, workers=_core.thread_limit()).real * grid.cell_volume)

    def _singular_mean(self, t: float) -> float:
        """W's mean over the cell at 0, from finer and finer sums, whose changes must die away."""
        cells = (
            lattice([(np.arange(n) + 0.5 - n / 2) / n * h for h in self.grid.spacing])
            for n in (8, 16, 32)
        )
        means = [float(self.interaction._evaluate(x, t, slopes=False)[0].mean()) for x in cells]
        first, second = np.diff(means)
        if not abs(second) <= 0.95 * abs(first):
            raise ValueError(
                "the interaction is too singular at 0 to have a mean over a cell; soften it"
            )
        return float(means[2] + second**2 / (first - second)) if second else means[2]
