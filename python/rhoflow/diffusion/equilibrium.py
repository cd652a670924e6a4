"""Densities at rest."""

import math

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .energy import Energy
from .fields import Field, field_of, integral, log_gibbs
from .grid import DensityLike, Grid

_TOLERANCE, _MOST_STEPS = 1e-11, 500


def stationary(
    energy: Energy,
    grid: Grid,
    *,
    guess: DensityLike | None = None,
    method: str = "descent",
    t: float = 0.0,
) -> Floats:
    """A density of mass 1 that the flow leaves as it is: ρ ∝ exp(−(V + W∗ρ)/τ), for a gradient.

    Args:
        energy: V, W, τ and any force; or a `NetworkEnergy`.
        grid: The cells.
        guess: With an interaction there may be several, and this chooses. It is uniform by default.
        method: "descent" goes down the free energy, as the flow would, and keeps any symmetry that
            the guess has. "newton" goes to a solution near the guess, stable or not.
        t: The time at which an energy that changes is frozen.

    Raises:
        ArithmeticError: The iteration did not converge.
    """
    method = check.one_of("method", method, ("descent", "newton"))
    return at_rest(field_of(energy, grid), guess, method, check.real("t", t))


def at_rest(field: Field, guess: DensityLike | None, method: str, t: float) -> Floats:
    grid = field.grid
    start = grid.density(
        np.ones(grid.shape) if guess is None else grid.checked_density("guess", guess)
    )
    if not field.temperatures(t).any():
        raise ValueError("a stationary density needs a temperature above 0")
    search = _Search(field, start, t)
    potential = field.potential(start, t)
    if field.interacts:
        potential = (
            search.descend(potential)
            if method == "descent" and field.energy._reversible
            else search.solve(potential, 30 * (method == "descent"))
        )
    density = search.response(potential)
    field.check_normalisable(density)
    return density


class _Search:
    """For a potential Φ that its own response makes again: Φ = V + W∗p(Φ)."""

    def __init__(self, field: Field, start: Floats, t: float) -> None:
        self.field, self.grid, self.start, self.t = field, field.grid, start, t
        self.temperature = float(field.temperatures(t).mean())

    def response(self, potential: Floats) -> Floats:
        if self.field.energy._reversible:
            return np.exp(log_gibbs(self.grid, potential, self.temperature))
        from .chain import Chain

        return Chain(self.grid, (potential, *self.field.part(self.start, self.t)[1:])).steady(
            self.start
        )

    def solve(self, potential: Floats, damped_steps: int) -> Floats:
        from scipy.optimize import NoConvergence, newton_krylov

        def excess(trial: Floats) -> Floats:
            return (self.field.potential(self.response(trial), self.t) - trial) / self.temperature

        for _ in range(damped_steps):
            potential = potential + self.temperature / 2 * excess(potential)
        allowed = _TOLERANCE * max(100, np.abs(potential).max() / self.temperature)
        if np.abs(excess(potential)).max() <= allowed:
            return potential
        try:
            return np.asarray(newton_krylov(excess, potential, f_tol=allowed, maxiter=100))
        except NoConvergence:
            raise ArithmeticError("Newton's method did not converge; give a closer guess") from None

    def descend(self, potential: Floats) -> Floats:
        """Newton's method on F, with a search along each direction."""
        for _ in range(_MOST_STEPS):
            density = self.response(potential)
            made = self.field.potential(density, self.t)
            error = np.abs(self.response(made) - density).sum() * self.grid.cell_volume
            if error <= _TOLERANCE * max(1, np.abs(made).max() / self.temperature / 100):
                return potential
            potential = self._searched(
                potential, *self._direction(density, made, made - potential, error)
            )
        raise ArithmeticError(
            f"the descent stopped {error:.1e} from a stationary density; raise the temperature, or "
            "give a guess"
        )

    def _direction(
        self, density: Floats, made: Floats, excess: Floats, error: float
    ) -> tuple[Floats, bool]:
        """Solves (I + W Cov/τ) δ = excess by conjugate gradients, with Cov for inner product.

        Also says whether F bends downward along δ.
        """

        def centred(values: Floats) -> Floats:
            return values - integral(self.grid, density, values)

        def product(values: Floats) -> Floats:
            size = 1e-3 / (math.sqrt(integral(self.grid, density, values**2)) or 1)
            tilted = density * (1 + np.clip(size * values, -1, None))
            return values + centred(self.field.potential(tilted, self.t) - made) / (
                size * self.temperature
            )

        residual = along = centred(excess)
        step, first = np.zeros_like(excess), integral(self.grid, density, residual**2)
        norm = first
        for count in range(100):
            if norm <= first * min(1e-2, max(error, 1e-6)):
                break
            image = product(along)
            curvature = integral(self.grid, density, along * image)
            if curvature <= 0:  # F falls that way for as far as its second derivative can tell
                return (step, False) if count else (along, True)
            step, residual = step + norm / curvature * along, residual - norm / curvature * image
            norm, before = integral(self.grid, density, residual**2), norm
            along = residual + norm / before * along
        # What is left lies where there is no mass, and a plain iteration mends it.
        return np.asarray(step + residual * (density < 1e-12 * density.max())), False

    def _searched(self, potential: Floats, direction: Floats, concave: bool) -> Floats:
        def free_energy(length: float) -> float:
            return self.field.free_energy(self.response(potential + length * direction), self.t)

        first, length = free_energy(0), 1.0
        slack, best = 1e-13 * (abs(first) + self.temperature), free_energy(1)
        while (
            concave
            and length < 1e3
            and (further := free_energy(2 * length)) < min(best, first) - slack
        ):
            length, best = 2 * length, further
        while length > 1e-9 and not best <= first + slack:
            length /= 2
            best = free_energy(length)
        return potential + length * direction
