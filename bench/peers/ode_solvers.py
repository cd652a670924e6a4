"""The Dormand–Prince pair (RK45), in SciPy and in Diffrax, over a range of tolerances."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..cases import Array, Flow

_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6)


def _predict(xp: Any, theta: Any, inputs: Any) -> tuple[Any, Any]:
    h = xp.tanh(inputs @ theta[3:])
    return h, h @ theta[:3].T / theta.shape[1]


def _velocity(xp: Any, theta: Any, inputs: Any, one_hot: Any) -> Any:
    h, f = _predict(xp, theta, inputs)
    p = xp.exp(f - f.max(axis=1, keepdims=True))
    u = (one_hot - p / p.sum(axis=1, keepdims=True)) / len(inputs)
    outer, delta = u.T @ h, u @ theta[:3]
    h *= h  # in place in NumPy
    h -= 1
    delta *= h
    return xp.concatenate([outer, -inputs.T @ delta])


def _arrays(case: Flow, dtype: str) -> tuple[Array, Array, Array]:
    theta, X, y = case.arrays(dtype)
    return theta.T.copy(), np.column_stack([X, np.ones(len(X), dtype)]), np.eye(3, dtype=dtype)[y]


def solve_in_scipy(case: Flow, dtype: str, tol: float) -> Callable[[], Array]:
    from scipy.integrate import solve_ivp

    theta, inputs, one_hot = _arrays(case, dtype)

    def field(_: float, flat: Array) -> Any:
        return _velocity(np, flat.reshape(6, -1).astype(dtype, copy=False), inputs, one_hot).ravel()

    def run() -> Array:
        end = solve_ivp(field, (0, case.t), theta.ravel(), rtol=tol, atol=tol, t_eval=[case.t]).y
        return np.asarray(_predict(np, end.reshape(6, -1), inputs)[1])

    return run


def scipy_variants(case: Flow, dtype: str) -> list[Callable[[], Array]]:
    return [solve_in_scipy(case, dtype, tol) for tol in _TOLERANCES]


def diffrax_variants(case: Flow, dtype: str) -> list[Callable[[], Array]]:
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", dtype == "float64")
    theta, inputs, one_hot = map(jnp.asarray, _arrays(case, dtype))
    term = diffrax.ODETerm(lambda _t, state, _args: _velocity(jnp, state, inputs, one_hot))

    @jax.jit
    def solve(start: Any, tol: float) -> Any:
        control = diffrax.PIDController(rtol=tol, atol=tol)
        solution = diffrax.diffeqsolve(
            term,
            diffrax.Dopri5(),
            0,
            case.t,
            None,
            start,
            stepsize_controller=control,
            max_steps=None,
        )
        return _predict(jnp, solution.ys[0], inputs)[1]

    return [partial(lambda tol: np.asarray(solve(theta, tol)), tol) for tol in _TOLERANCES]
