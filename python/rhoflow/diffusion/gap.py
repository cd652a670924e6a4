"""The spectral gap: the slowest rate at which a density comes to rest."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .energy import FreeEnergy
from .equilibrium import PERTURBATION, at_rest
from .grid import DensityLike, Grid
from .gridded_energy import GriddedEnergy
from .gridding import on_grid

if TYPE_CHECKING:
    from .markov_chain import MarkovChain

_MODES = 6  # how many slow modes are sought in a gradient flow
_COMPLEX_MODES = 12  # and with a force, where the eigenvalue nearest to 0 may not be the slowest
_DENSE = 64  # up to this many cells, dense linear algebra is used
_LEAST_GAP = 1e-26  # as a share of the fastest rate; a smaller gap is rounding
_NEUTRAL = 1e-8  # a rate under this share of the largest one found counts as 0


def spectral_gap(
    energy: FreeEnergy, grid: Grid, *, guess: DensityLike | None = None, t: float = 0.0
) -> float:
    """Return the Fokker–Planck operator's least rate of decay, apart from its stationary state's 0.

    With an interaction, the operator is the flow linearised about a stationary density. The gap is
    negative if that density is unstable, and sliding round a periodic axis does not count. With a
    force, the gap is the least real part among the dozen eigenvalues nearest to 0.

    Args:
        energy: An `Energy` or a `NetworkEnergy`.
        grid: The cells on which the operator acts.
        guess: It chooses the stationary density, as in `stationary`.
        t: The time at which an energy that changes is frozen.
    """
    from .markov_chain import MarkovChain

    gridded, t = on_grid(energy, grid), check.real("t", t)
    if gridded.interacts:
        energy._require_reversible("spectral_gap with an interaction")
    density = at_rest(gridded, guess, "descent", t)
    chain, masses = (
        MarkovChain(grid, gridded.coefficients(density, t)),
        density.ravel() * grid.cell_volume,
    )
    if not energy._reversible:
        solve = chain.solver(chain.outflow())
        return _least_rate(
            lambda v: _projected_off(masses, 1, solve(_projected_off(masses, 1, v))),
            chain,
            _COMPLEX_MODES,
        )
    if gridded.interacts:
        return _linearised_gap(gridded, chain, density, t)
    gap = _reversible_gap(chain, np.sqrt(masses))
    if gap < (least := _LEAST_GAP * chain.fastest):
        raise ArithmeticError(
            f"the gap is below {least:.0e}, and is lost in rounding; raise the temperature"
        )
    return gap


def _reversible_gap(chain: "MarkovChain", root: Floats) -> float:
    """Return the gap of a gradient flow with no interaction. `root` is √π, for π the Gibbs masses.

    In the variable ρ/√π the operator is BᵀB, so the gap is the square of B's second smallest
    singular value. Rounding blurs the eigenvalues of BᵀB by eps times the largest, which would
    swamp a metastable gap. So they only pick a few slow modes, on which B itself is then taken.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    B, size = chain.flux_matrix(np.sqrt(chain.up), np.sqrt(chain.down)), chain.size
    matrix = (B.T @ B).tocsr()
    if size <= _DENSE:
        return float(np.linalg.svd(B.toarray(), compute_uv=False)[-2] ** 2)
    # The slow modes are the top ones of the inverse or, failing that, of 2I − BᵀB/fastest.
    solve = (
        chain.solver(matrix) if chain.factorable else lambda v: 2 * v - matrix @ v / chain.fastest
    )
    slow = LinearOperator(
        matrix.shape,
        lambda v: _projected_off(root, root, solve(_projected_off(root, root, v))),
        dtype=float,
    )
    start = np.random.default_rng(0).normal(size=size)
    count = _MODES if chain.factorable else 1
    _, modes = eigsh(slow, count, which="LA", v0=start, ncv=30, tol=1e-12)
    modes = np.linalg.qr(np.column_stack([root, modes]))[0][:, 1:]
    return float(np.linalg.svd(B @ modes, compute_uv=False)[-1] ** 2)


def _linearised_gap(
    gridded: GriddedEnergy, chain: "MarkovChain", density: Floats, t: float
) -> float:
    """Return the gap of a gradient flow with an interaction, about this stationary density.

    In the variable ρ/√π, as in `_reversible_gap`, the operator is BᵀB (I + √π W √π/τ).
    """
    from scipy.sparse.linalg import LinearOperator, minres

    root = np.sqrt(density.ravel() * gridded.grid.cell_volume)
    B = chain.flux_matrix(np.sqrt(chain.up), np.sqrt(chain.down))
    solve = chain.solver(B.T @ B)
    temperature = gridded.temperatures(t)[0]
    potential = gridded.potential(density, t)

    def stiffness(v: Floats) -> Floats:
        size = PERTURBATION / (np.abs(v).max() or 1)
        perturbation = (size * root * v / gridded.grid.cell_volume).reshape(density.shape)
        change = (gridded.potential(density + perturbation, t) - potential).ravel()
        return v + _projected_off(root, root, root * change / (size * temperature))

    operator = LinearOperator((chain.size,) * 2, stiffness, dtype=float)

    def inverse(v: Floats) -> Floats:
        image = _projected_off(root, root, solve(_projected_off(root, root, v)))
        # MINRES mixes the size of the right side into its estimate of the matrix's, so scale it.
        size = np.abs(image).max() or 1
        return np.asarray(size * minres(operator, image / size, rtol=1e-11)[0])

    # A state that can slide round a periodic axis has a neutral mode for each.
    return _least_rate(inverse, chain, _MODES + gridded.grid.dim, sum(gridded.grid.periodic))


def _least_rate(
    inverse: Callable[[Floats], Floats], chain: "MarkovChain", count: int, symmetries: int = 0
) -> float:
    """Return the least real part among an operator's `count` eigenvalues nearest to 0.

    `inverse` applies the inverse of the operator plus `chain.shift`. Rates of 0 are left out if
    there are no more of them than `symmetries`.
    """
    from scipy.sparse.linalg import LinearOperator, eigs

    if chain.size <= _DENSE:
        values = np.linalg.eigvals([inverse(unit) for unit in np.eye(chain.size)])
        values = values[np.argsort(-np.abs(values))[: min(count, chain.size - 1)]]
    else:
        operator = LinearOperator((chain.size,) * 2, inverse, dtype=float)
        start = np.random.default_rng(0).normal(size=chain.size)
        values = eigs(operator, count, v0=start, tol=1e-9, return_eigenvectors=False)
    rates = np.sort((1 / values).real - chain.shift)
    neutral = np.abs(rates) < _NEUTRAL * np.abs(rates).max()
    if neutral.sum() <= symmetries:
        rates = rates[~neutral]
    return float(rates[0])


def _projected_off(mode: Floats, dual: Floats | float, vector: Floats) -> Floats:
    """Remove the stationary mode from a vector. `dual` is its left eigenvector: dual·mode = 1."""
    return np.asarray(vector - mode * (dual * vector).sum())
