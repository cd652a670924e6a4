"""Stationary densities, which the Fokker–Planck equation leaves as they are."""

import math

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .energy import FreeEnergy
from .grid import DensityLike, Grid
from .gridded_energy import GriddedEnergy, integral, log_gibbs
from .gridding import on_grid

_TOLERANCE = 1e-11  # in L¹; it is loosened in step with the rounding of a potential over 100 τ
_MOST_STEPS = 500  # of the descent
_MOST_INNER_STEPS = 100  # of conjugate gradients, or of SciPy's Newton–Krylov method
_DAMPED_STEPS = 30  # stand in for a descent where the flow has no free energy to descend
PERTURBATION = 1e-3  # the size of the change of density by which an interaction is linearised
_LONGEST, _SHORTEST = 1e3, 1e-9  # the multiples of a direction that the line search may try


def stationary(
    energy: FreeEnergy,
    grid: Grid,
    *,
    guess: DensityLike | None = None,
    method: str = "descent",
    t: float = 0.0,
) -> Floats:
    """Return a density of mass 1 that the flow leaves as it is.

    With no force and a single temperature, it satisfies ρ ∝ exp(−(V + W∗ρ)/τ).

    Args:
        energy: An `Energy`, which holds V, W, τ and any force, or a `NetworkEnergy`.
        grid: The cells on which the density lives.
        guess: The density from which the search starts, uniform by default. With an interaction
            there may be several stationary densities, and the guess chooses among them.
        method: "descent" goes down the free energy, as the flow would, and keeps any symmetry that
            the guess has. "newton" goes to a solution near the guess, stable or not.
        t: The time at which an energy that changes is frozen.

    Raises:
        ArithmeticError: The iteration did not converge.
    """
    method = check.one_of("method", method, ("descent", "newton"))
    return at_rest(on_grid(energy, grid), guess, method, check.real("t", t))


def at_rest(gridded: GriddedEnergy, guess: DensityLike | None, method: str, t: float) -> Floats:
    """Do the work of `stationary`, for an energy that is already on its grid."""
    grid = gridded.grid
    start = grid.density(
        np.ones(grid.shape) if guess is None else grid.checked_density("guess", guess)
    )
    if not gridded.temperatures(t).any():
        raise ValueError("a stationary density needs a temperature above 0")
    search = _FixedPoint(gridded, start, t)
    potential = gridded.potential(start, t)
    if gridded.interacts:
        if method == "newton":
            potential = search.newton(potential, damped_steps=0)
        elif gridded.energy._reversible:
            potential = search.descend(potential)
        else:
            potential = search.newton(potential, damped_steps=_DAMPED_STEPS)
    density = search.response(potential)
    gridded.check_normalisable(density)
    return density


class _FixedPoint:
    """Seeks a potential Φ with Φ = V + W∗p(Φ), where p(Φ) is the stationary density in Φ.

    V + W∗p(Φ) is called the induced potential, and what it has beyond Φ is the excess.
    """

    def __init__(self, gridded: GriddedEnergy, start: Floats, t: float) -> None:
        self.gridded, self.grid, self.start, self.t = gridded, gridded.grid, start, t
        self.temperature = float(gridded.temperatures(t).mean())

    def response(self, potential: Floats) -> Floats:
        """Return p(Φ): the Gibbs density for a gradient flow, and else a sparse solution."""
        if self.gridded.energy._reversible:
            return np.exp(log_gibbs(self.grid, potential, self.temperature))
        from .markov_chain import MarkovChain

        coefficients = self.gridded.coefficients(self.start, self.t)._replace(potential=potential)
        return MarkovChain(self.grid, coefficients).stationary(self.start)

    def newton(self, potential: Floats, damped_steps: int) -> Floats:
        """Take some half steps towards the induced potential, and finish by Newton's method."""
        from scipy.optimize import NoConvergence, newton_krylov

        def excess(trial: Floats) -> Floats:
            return (self.gridded.potential(self.response(trial), self.t) - trial) / self.temperature

        for _ in range(damped_steps):
            potential = potential + self.temperature / 2 * excess(potential)
        allowed = _TOLERANCE * max(100, np.abs(potential).max() / self.temperature)
        if np.abs(excess(potential)).max() <= allowed:
            return potential
        try:
            return np.asarray(
                newton_krylov(excess, potential, f_tol=allowed, maxiter=_MOST_INNER_STEPS)
            )
        except NoConvergence:
            raise ArithmeticError("Newton's method did not converge; give a closer guess") from None

    def descend(self, potential: Floats) -> Floats:
        """Minimise the free energy by Newton's method, with a line search at each step."""
        for _ in range(_MOST_STEPS):
            density = self.response(potential)
            induced = self.gridded.potential(density, self.t)
            error = np.abs(self.response(induced) - density).sum() * self.grid.cell_volume
            if error <= _TOLERANCE * max(1, np.abs(induced).max() / self.temperature / 100):
                return potential
            potential = self._line_search(
                potential, *self._direction(density, induced, induced - potential, error)
            )
        raise ArithmeticError(
            f"the descent stopped {error:.1e} from a stationary density; raise the temperature, or "
            "give a guess"
        )

    def _direction(
        self, density: Floats, induced: Floats, excess: Floats, error: float
    ) -> tuple[Floats, bool]:
        """Return Newton's step δ for the potential, and whether F is concave along it.

        It solves (I + W Cov/τ) δ = excess, where Cov δ = ρ (δ − ∫ δ dρ). That operator is symmetric
        in the covariance under ρ, which is therefore the inner product of the conjugate gradients.
        `error` is the descent's present L¹ error.
        """

        def centred(values: Floats) -> Floats:
            return values - integral(self.grid, density, values)

        def hessian_times(values: Floats) -> Floats:
            size = PERTURBATION / (math.sqrt(integral(self.grid, density, values**2)) or 1)
            tilted = density * (1 + np.clip(size * values, -1, None))
            return values + centred(self.gridded.potential(tilted, self.t) - induced) / (
                size * self.temperature
            )

        residual = direction = centred(excess)
        step, initial = np.zeros_like(excess), integral(self.grid, density, residual**2)
        norm = initial
        for count in range(_MOST_INNER_STEPS):
            # The closer the descent is to its end, the more exactly its step is solved for.
            if norm <= initial * min(1e-2, max(error, 1e-6)):
                break
            image = hessian_times(direction)
            curvature = integral(self.grid, density, direction * image)
            if curvature <= 0:  # along this direction F's quadratic model has no minimum
                return (step, False) if count else (direction, True)
            step, residual = (
                step + norm / curvature * direction,
                residual - norm / curvature * image,
            )
            norm, before = integral(self.grid, density, residual**2), norm
            direction = residual + norm / before * direction
        # The inner product cannot see cells with no mass. They get a plain fixed-point step.
        return np.asarray(step + residual * (density < 1e-12 * density.max())), False

    def _line_search(self, potential: Floats, direction: Floats, concave: bool) -> Floats:
        """Return the potential after a step along this direction that does not raise F.

        The step is halved until that holds. Where F is concave, it is first doubled while F falls.
        """

        def free_energy(length: float) -> float:
            return self.gridded.free_energy(self.response(potential + length * direction), self.t)

        initial, length = free_energy(0), 1.0
        slack, best = 1e-13 * (abs(initial) + self.temperature), free_energy(1)
        while (
            concave
            and length < _LONGEST
            and (further := free_energy(2 * length)) < min(best, initial) - slack
        ):
            length, best = 2 * length, further
        while length > _SHORTEST and not best <= initial + slack:
            length /= 2
            best = free_energy(length)
        return potential + length * direction
