"""Langevin particles in JAX and Numba; the Fokker–Planck equation in py-pde and SciPy."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ..cases import Array, FokkerPlanck, Langevin


def jax_variants(case: Langevin, dtype: str) -> list[Callable[[], Array]]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", val=True)

    def step(x: Any, key: Any) -> tuple[Any, None]:
        force = x - x**3
        if case.pairs:
            gaps = [column[:, None] - column for column in x.T]
            weights = jnp.exp(-sum(gap**2 for gap in gaps) / 2)
            force += jnp.stack([(gap * weights).mean(axis=1) for gap in gaps], axis=1)
        return x + case.step * force + case.step**0.5 * jax.random.normal(key, x.shape, dtype), None

    @jax.jit
    def run(x: Any, key: Any) -> Any:
        return jnp.square(jax.lax.scan(step, x, jax.random.split(key, case.rounds))[0]).mean()

    x = jnp.asarray(case.arrays(dtype)[0])
    kinds = ("threefry2x32", "rbg")[: 1 + (case.particles > 1)]
    return [partial(lambda key: np.asarray(run(x, key)), jax.random.key(0, impl=k)) for k in kinds]


def numba_variants(case: Langevin, dtype: str) -> list[Callable[[], Array]]:
    import numba

    h, rounds, start = case.step, case.rounds, case.arrays(dtype)[0]

    @numba.njit(fastmath=True, parallel=True)
    def apart(x: Array) -> Array:
        for i in numba.prange(len(x)):
            here = x[i]
            for _ in range(rounds):
                here += h * (here - here**3) + h**0.5 * np.random.standard_normal()  # noqa: NPY002
            x[i] = here
        return x

    @numba.njit(fastmath=True, parallel=True)
    def together(x: Array) -> Array:
        for _ in range(rounds):
            before = x.copy()
            for i in numba.prange(len(x)):
                first = second = 0.0
                for j in range(len(x)):
                    u, v = before[i, 0] - before[j, 0], before[i, 1] - before[j, 1]
                    weight = np.exp(-(u * u + v * v) / 2)
                    first, second = first + u * weight, second + v * weight
                for k, push in enumerate((first, second)):
                    noise = h**0.5 * np.random.standard_normal()  # noqa: NPY002
                    x[i, k] += h * (x[i, k] - x[i, k] ** 3 + push / len(x)) + noise
        return x

    return [
        lambda: np.square(together(start.copy()) if case.pairs else apart(start.flatten())).mean()
    ]


def pde_variants(case: FokkerPlanck, dtype: str) -> list[Callable[[], Array]]:
    import pde

    grid, names = pde.CartesianGrid([(-6, 6)] * case.dim, case.cells), "xyz"[: case.dim]
    drift = " + ".join(f"d_d{name}({name} * p)" for name in names)
    equation = pde.PDE({"p": f"laplace(p) + {drift}"})
    start = pde.ScalarField(grid, case.density(0))
    edge = (12 / case.cells) ** 2 / (2 * case.dim)

    def variant(steps: int) -> Callable[[], Array]:
        stepper = pde.solvers.EulerSolver(equation, backend="numba").make_stepper(start, 1 / steps)

        def run() -> Array:
            state = start.copy()
            stepper(state, 0.0, 1.0)
            return state.data

        return run

    return [variant(int(factor / edge)) for factor in (1.1, 3)]


def scipy_variants(case: FokkerPlanck, dtype: str) -> list[Callable[[], Array]]:
    """Scharfetter and Gummel's matrix, and a Chebyshev series of its exponential."""
    from scipy import sparse, special

    def run(least_weight: float) -> Array:
        h = 12 / case.cells
        rise = np.diff(np.square((np.arange(case.cells) + 0.5) * h - 6) / 2)
        up, down = 1 / (h * h * special.exprel(rise)), 1 / (h * h * special.exprel(-rise))
        line = sparse.diags_array([up, -np.r_[up, 0] - np.r_[0, down], down], offsets=[-1, 0, 1])
        A = reduce(sparse.kronsum, [line] * case.dim)
        z = -A.diagonal().min()
        twice = sparse.dia_array(2 * (A / z + sparse.eye_array(A.shape[0])))
        weights = special.ive(np.arange(int(9 * z**0.5) + 9), z)
        before = case.density(0).ravel()
        now, total = twice @ before / 2, weights[0] * before
        for weight in weights[weights > least_weight][1:]:
            total += 2 * weight * now
            before, now = now, np.subtract(twice @ now, before, out=before)
        return total.reshape([case.cells] * case.dim)

    return [partial(run, least) for least in (1e-7, 1e-9, 1e-12)]
