"""Adam in JAX, SciPy's L-BFGS and Levenberg–Marquardt, and the adaptive recursion in BLAS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from ..cases import Adaptive, Array, Fit


class _Reached(Exception):
    pass


def _errors(case: Fit, theta: Array, X: Array, y: Array) -> tuple[Array, Array, Array]:
    """With the units' values, and their slopes times a; it ends the search at the goal."""
    theta = theta.reshape(case.width, -1)
    values = np.tanh(X @ theta[:, 1:].T)
    errors = values @ theta[:, 0] / case.width - y
    if errors @ errors / (2 * len(y)) <= case.error:
        raise _Reached(theta.copy())
    return errors, values, (1 - values * values) * theta[:, 0]


def _until_reached(search: Callable[[], Any], shape: tuple[int, ...]) -> Array:
    try:
        return search().x.reshape(shape)
    except _Reached as reached:
        return reached.args[0]


def lbfgs_variants(case: Fit, dtype: str) -> list[Callable[[], Array]]:
    from threadpoolctl import threadpool_limits

    start, X, y = case.arrays(dtype)
    threadpool_limits(1)  # the products are too small to gain from threads

    def loss(theta: Array) -> tuple[float, Array]:
        errors, values, slopes = _errors(case, theta, X, y)
        slopes *= errors[:, None]
        return errors @ errors / 2, np.c_[errors @ values, slopes.T @ X].ravel() / case.width

    def search(memory: int) -> Any:
        options = {"maxcor": memory, "ftol": 0, "gtol": 0, "maxiter": 10**5, "maxfun": 10**5}
        return optimize.minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)

    return [partial(_until_reached, partial(search, memory), start.shape) for memory in (10, 40)]


def marquardt_variants(case: Fit, dtype: str) -> list[Callable[[], Array]]:
    start, X, y = case.arrays(dtype)

    def jacobian(theta: Array) -> Array:
        _, values, slopes = _errors(case, theta, X, y)
        return np.dstack([values, slopes[:, :, None] * X[:, None]]).reshape(len(X), -1) / case.width

    def search(method: str) -> Any:
        errors = lambda theta: _errors(case, theta, X, y)[0]  # noqa: E731
        return optimize.least_squares(errors, start.ravel(), jacobian, method=method, x_scale=1.0)

    methods = ("trf", "lm")[: 1 + (len(X) >= start.size)]
    return [partial(_until_reached, partial(search, method), start.shape) for method in methods]


def adam_variants(case: Fit, dtype: str) -> list[Callable[[], Array]]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", val=True)
    start, X, y = map(jnp.asarray, case.arrays(dtype))

    @jax.value_and_grad
    def loss(theta: Any) -> Any:
        return jnp.square(jnp.tanh(X @ theta[:, 1:].T) @ theta[:, 0] / case.width - y).mean() / 2

    @jax.jit
    def run(rate: float) -> Any:
        def step(state: Any) -> Any:
            k, theta, (_, slope), mean, square = state
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            theta -= rate * mean / (1 - 0.9**k) / (jnp.sqrt(square / (1 - 0.999**k)) + 1e-8)
            return k + 1, theta, loss(theta), mean, square

        def goes_on(state: Any) -> Any:
            return (state[2][0] > case.error) & (state[0] < 30_000)

        return jax.lax.while_loop(goes_on, step, (1.0, start, loss(start), 0 * start, 0 * start))[1]

    return [partial(lambda rate: np.asarray(run(rate)), rate) for rate in (0.003, 0.01, 0.03, 0.1)]


def adaptive_variants(case: Adaptive, dtype: str) -> list[Callable[[], Array]]:
    """One triangle, updated in place, with the factor 1/(1 − ε) kept apart."""
    a, w, (x,), (y,) = case.arrays(dtype)
    e, root, size = case.forgetting, case.width**-0.5, a.size + w.size

    def run() -> Array:
        theta, g, A, scale = np.hstack([a, w]), np.empty((case.width, case.dim + 1)), None, 1.0
        for k in range(case.steps):
            g[:, 0] = np.tanh(theta[:, 1:] @ x)
            np.outer(theta[:, 0] * (1 - g[:, 0] ** 2), x, out=g[:, 1:])
            residual, flat = y[0] - theta[:, 0] @ g[:, 0] / case.width, root * g.ravel()
            A = np.eye(size, order="F") / (flat @ flat + case.damping) if A is None else A
            scale /= 1 - e
            image = blas.dsymv(scale, A, flat)
            shrink = 1 / (1 + e * flat @ image)
            blas.dsyr(-e * shrink / scale, image, a=A, overwrite_a=True)
            axis, extra = k % size, e * case.damping * size
            column = scale * np.concatenate([A[:axis, axis], A[axis, axis:]])
            gain = extra / (1 + extra * column[axis])
            blas.dsyr(-gain / scale, column, a=A, overwrite_a=True)
            move = shrink * image - gain * (column @ flat) * column
            theta += case.step * residual / root * move.reshape(theta.shape)
        return theta

    return [run]
