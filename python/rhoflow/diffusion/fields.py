"""An energy on a grid: the potential that a density feels there, and its free energy."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .. import _checks as check
from .. import _core
from .._checks import Floats
from .energy import Energy
from .grid import DensityLike, Grid, lattice

Part = tuple[Floats, Floats | None, Floats]  # the potential, the force's works, the temperatures


class Field:
    """`interacts` says whether the potential depends on the density."""

    def __init__(self, energy: Energy, grid: Grid) -> None:
        self.energy, self.grid, self.interacts = energy, grid, energy._interacts
        self._external = lru_cache(3)(self._potential_at)
        self._spectrum, self._works = lru_cache(3)(self._spectrum_at), lru_cache(3)(self._works_at)

    def start(self, given: DensityLike, name: str = "density") -> Floats:
        density = self.grid._checked(name, given).copy()
        mass = density.sum() * self.grid.cell_volume
        if self.interacts and abs(mass - 1) > 1e-2:
            raise ValueError(
                f"{name} has mass {mass:.4g}, but an interaction needs 1; see grid.density"
            )
        return density

    def temperatures(self, t: float) -> Floats:
        return np.asarray(self.energy._temperatures(np.array([t]), self.grid.dim)[0])

    def potential(self, density: Floats, t: float) -> Floats:
        """V + W∗ρ, the first variation of all but the entropy."""
        external = self._external(t * self.energy.potential.timed)
        return external + self._convolved(density, t) if self.interacts else external

    def part(self, density: Floats, t: float) -> Part:
        """What determines the Fokker–Planck operator."""
        works = self._works(t * self.energy.force.timed) if self.energy.force._parts else None
        return self.potential(density, t), works, self.temperatures(t)

    def internal_energy(self, density: Floats, t: float) -> float:
        heights = self._external(t * self.energy.potential.timed)
        return integral(
            self.grid,
            density,
            heights + self._convolved(density, t) / 2 if self.interacts else heights,
        )

    def free_energy(self, density: Floats, t: float) -> float:
        return self.internal_energy(density, t) - float(self.temperatures(t).mean()) * entropy_of(
            self.grid, density
        )

    def measure(self, density: Floats, t: float) -> dict[str, Any]:
        entropy = entropy_of(self.grid, density)
        energy = self.internal_energy(density, t)
        free = energy - float(self.temperatures(t).mean()) * entropy
        return {
            "free_energy": free,
            "energy": energy,
            "entropy": entropy,
            **self.grid._moments(density),
        }

    def check_normalisable(self, density: Floats) -> None:
        """In a box, a Gibbs law always is."""

    def _potential_at(self, t: float) -> Floats:
        points = self.grid.points
        values = self.energy.potential._evaluate(points, t, slopes=False)[0]
        return _finite("potential", values, points).reshape(self.grid.shape)

    def _works_at(self, t: float) -> Floats:
        """The force along each axis at each cell's upper face, times the spacing."""
        works = np.empty((self.grid.dim, len(self.grid.points)))
        for axis, width in enumerate(self.grid.spacing):
            faces = self.grid.points + np.eye(self.grid.dim)[axis] * width / 2
            slopes = self.energy.force._evaluate(faces, t, slopes=True)[1][:, axis]
            if not self.grid.periodic[axis]:  # nothing crosses the wall
                slopes[faces[:, axis] > self.grid.bounds[axis, 1] - width / 2] = 0
            works[axis] = -width * _finite("force", slopes, faces)
        return works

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
            found = self.energy.interaction._evaluate(gaps, t, slopes=False)[0]
            if first == 0 and not np.isfinite(found[0]):
                found[0] = self._singular_mean(t)
            values[first : first + slab] = _finite("interaction", found, gaps).reshape(
                -1, *values.shape[1:]
            )
        return np.asarray(fft.rfftn(values, workers=_core.thread_limit()).real * grid.cell_volume)

    def _singular_mean(self, t: float) -> float:
        """W's mean over the cell at 0, from finer and finer sums, whose changes must die away."""
        cells = (
            lattice([(np.arange(n) + 0.5 - n / 2) / n * h for h in self.grid.spacing])
            for n in (8, 16, 32)
        )
        means = [
            float(self.energy.interaction._evaluate(x, t, slopes=False)[0].mean()) for x in cells
        ]
        first, second = np.diff(means)
        if not abs(second) <= 0.95 * abs(first):
            raise ValueError(
                "the interaction is too singular at 0 to have a mean over a cell; soften it"
            )
        return float(means[2] + second**2 / (first - second)) if second else means[2]

    def _convolved(self, density: Floats, t: float) -> Floats:
        from scipy import fft

        spectrum, workers = self._spectrum(t * self.energy.interaction.timed), _core.thread_limit()
        # Axis by axis, so that no transform runs over rows of padding alone.
        waves = fft.rfft(density, self._padded[-1], workers=workers)
        for axis in reversed(range(self.grid.dim - 1)):
            waves = fft.fft(waves, self._padded[axis], axis, overwrite_x=True, workers=workers)
        waves *= spectrum
        for axis in range(self.grid.dim - 1):
            waves = fft.ifft(waves, axis=axis, overwrite_x=True, workers=workers)[
                (slice(None),) * axis + (slice(density.shape[axis]),)
            ]
        return np.asarray(
            fft.irfft(waves, self._padded[-1], workers=workers)[..., : density.shape[-1]]
        )


def field_of(energy: Energy, grid: Grid) -> Field:
    check.instance("energy", energy, Energy)
    size = float(np.ptp(check.instance("grid", grid, Grid).bounds, axis=1).min())
    energy._check_dim("the grid", grid.dim, size / 8)
    kind: type[Field] = getattr(energy, "_field", Field)
    return kind(energy, grid)


def integral(grid: Grid, density: Floats, values: Floats) -> float:
    return float((density * values).sum()) * grid.cell_volume


def entropy_of(grid: Grid, density: Floats) -> float:
    return -integral(grid, density, np.log(np.maximum(density, 1e-300)))


def log_gibbs(grid: Grid, potential: Floats, temperature: float) -> Floats:
    logs = (potential.min() - potential) / temperature
    return np.asarray(logs - math.log(np.exp(logs).sum() * grid.cell_volume))


def _finite(name: str, values: Floats, points: Floats) -> Floats:
    if not np.isfinite(values).all():
        at = np.isfinite(values).argmin()
        raise ValueError(
            f"the {name} must be finite on the grid, but is {values[at]} at {points[at].tolist()}"
        )
    return values
