"""The slowest rate at which a density comes to rest."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .energy import Energy
from .equilibrium import at_rest
from .fields import Field, field_of
from .grid import DensityLike, Grid

if TYPE_CHECKING:
    from .chain import Chain

_MODES = 6
_DENSE = 64  # cells


def spectral_gap(
    energy: Energy, grid: Grid, *, guess: DensityLike | None = None, t: float = 0.0
) -> float:
    """The Fokker–Planck operator's least rate of decay, apart from its stationary state's 0.

    With an interaction it is that of the flow linearised about `stationary(..., guess=guess)`,
    apart from sliding round a periodic axis, and is negative if that is unstable. With a force it
    is the least real part among the dozen eigenvalues nearest to 0. An energy that changes is
    frozen at time t.
    """
    from .chain import Chain

    field, t = field_of(energy, grid), check.real("t", t)
    if field.interacts:
        energy._require_reversible("spectral_gap with an interaction")
    density = at_rest(field, guess, "descent", t)
    chain, masses = Chain(grid, field.part(density, t)), density.ravel() * grid.cell_volume
    if not energy._reversible:
        solve = chain.solver(chain.outflow())
        return _least_rate(lambda v: _without(masses, 1, solve(_without(masses, 1, v))), chain, 12)
    if field.interacts:
        return _linearised(field, chain, density, t)
    gap = _symmetric(chain, np.sqrt(masses))
    if gap < (least := 1e-26 * chain.fastest):
        raise ArithmeticError(
            f"the gap is below {least:.0e}, and is lost in rounding; raise the temperature"
        )
    return gap


def _symmetric(chain: "Chain", root: Floats) -> float:
    """In the variable ρ/√π the operator is BᵀB, and the gap is B's second singular value, squared.

    Rounding blurs the eigenvalues of BᵀB by eps times the largest, which would swamp a metastable
    gap. So they only pick a few slow modes, on which B itself is then taken.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    B, size = chain.faces(np.sqrt(chain.up), np.sqrt(chain.down)), chain.size
    matrix = (B.T @ B).tocsr()
    if size <= _DENSE:
        return float(np.linalg.svd(B.toarray(), compute_uv=False)[-2] ** 2)
    solve = (
        chain.solver(matrix) if chain.factorable else lambda v: 2 * v - matrix @ v / chain.fastest
    )
    slow = LinearOperator(
        matrix.shape, lambda v: _without(root, root, solve(_without(root, root, v))), dtype=float
    )
    start = np.random.default_rng(0).normal(size=size)
    count = _MODES if chain.factorable else 1
    _, modes = eigsh(slow, count, which="LA", v0=start, ncv=30, tol=1e-12)
    modes = np.linalg.qr(np.column_stack([root, modes]))[0][:, 1:]
    return float(np.linalg.svd(B @ modes, compute_uv=False)[-1] ** 2)


def _linearised(field: Field, chain: "Chain", density: Floats, t: float) -> float:
    """In the same variable the operator is BᵀB (I + √π W √π/τ)."""
    from scipy.sparse.linalg import LinearOperator, minres

    root = np.sqrt(density.ravel() * field.grid.cell_volume)
    B = chain.faces(np.sqrt(chain.up), np.sqrt(chain.down))
    solve = chain.solver(B.T @ B)
    temperature = field.temperatures(t)[0]
    made = field.potential(density, t)

    def stiffness(v: Floats) -> Floats:
        size = 1e-3 / (np.abs(v).max() or 1)
        more = (size * root * v / field.grid.cell_volume).reshape(density.shape)
        change = (field.potential(density + more, t) - made).ravel()
        return v + _without(root, root, root * change / (size * temperature))

    operator = LinearOperator((chain.size,) * 2, stiffness, dtype=float)

    def inverse(v: Floats) -> Floats:
        image = _without(root, root, solve(_without(root, root, v)))
        size = np.abs(image).max() or 1  # MINRES takes the size of its right side for the matrix's
        return np.asarray(size * minres(operator, image / size, rtol=1e-11)[0])

    # A state that can slide round a periodic axis has a neutral mode for each.
    return _least_rate(inverse, chain, _MODES + field.grid.dim, sum(field.grid.periodic))


def _least_rate(inverse: Any, chain: "Chain", count: int, symmetries: int = 0) -> float:
    from scipy.sparse.linalg import LinearOperator, eigs

    if chain.size <= _DENSE:
        values = np.linalg.eigvals([inverse(unit) for unit in np.eye(chain.size)])
        values = values[np.argsort(-np.abs(values))[: min(count, chain.size - 1)]]
    else:
        operator = LinearOperator((chain.size,) * 2, inverse, dtype=float)
        start = np.random.default_rng(0).normal(size=chain.size)
        values = eigs(operator, count, v0=start, tol=1e-9, return_eigenvectors=False)
    rates = np.sort((1 / values).real - chain.shift)
    neutral = np.abs(rates) < 1e-8 * np.abs(rates).max()
    return float(rates[~neutral if neutral.sum() <= symmetries else slice(None)][0])


def _without(mode: Floats, dual: Floats | float, vector: Floats) -> Floats:
    """Takes out the stationary mode."""
    return np.asarray(vector - mode * (dual * vector).sum())
