"""Hessian and Fisher products: tiles of in-place NumPy, and JAX's `jvp`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..cases import Array, Curvature
from .tiled_numpy import activate


def _tiled(case: Curvature, dtype: str, entries: int) -> Callable[[], Array]:
    a, w, X, y, direction = case.arrays(dtype)
    c, width, whole = case.outputs, case.width, case.matrix == "hessian"
    da, dw, w = direction[:, :c].copy(), direction[:, c:].T.copy(), w.T.copy()
    rows = min(len(X), max(entries // width, 16))
    buffers = np.empty((4, rows, width), dtype)

    def product() -> Array:
        along_a, along_w = np.zeros_like(a), np.zeros_like(w)
        for first in range(0, len(X), rows):
            x = X[first : first + rows]
            value, slope, move, work = buffers[:, : len(x)]
            activate(case.activation, np.matmul(x, w, out=value), slope)
            np.multiply(np.matmul(x, dw, out=move), slope, out=move)
            df = (value @ da + move @ a) / width
            along_a += value.T @ df
            if whole:
                excess = value @ a / width - y[first : first + rows]
                along_a += move.T @ excess
                slope *= np.matmul(np.c_[df, excess], np.c_[a, da].T, out=work)
                if case.activation == "tanh":
                    move *= value
                    slope += np.multiply(move, np.dot(-2 * excess, a.T, out=work), out=work)
                along_w += x.T @ slope
            elif c == 1:
                along_w += (x * df).T @ slope * a.T
            else:
                along_w += x.T @ np.multiply(slope, np.matmul(df, a.T, out=work), out=work)
        return np.c_[along_a, along_w.T].ravel() / (width * len(X))

    return lambda: [product() for _ in range(case.steps)][-1]


def numpy_variants(case: Curvature, dtype: str) -> list[Callable[[], Array]]:
    return [_tiled(case, dtype, entries) for entries in (2**16, 2**18, 2**20)]


def jax_variants(case: Curvature, dtype: str) -> list[Callable[[], Array]]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", val=True)
    a, w, X, y, direction = map(jnp.asarray, case.arrays(dtype))
    theta, c = jnp.hstack([a, w]), case.outputs

    @jax.jit
    def product(theta: Any, direction: Any, X: Any, y: Any) -> Any:
        def f(theta: Any) -> Any:
            return getattr(jax.nn, case.activation)(X @ theta[:, c:].T) @ theta[:, :c] / case.width

        if case.matrix == "fisher":
            return jax.vjp(f, theta)[1](jax.jvp(f, (theta,), (direction,))[1] / len(X))[0]
        gradient = jax.grad(lambda theta: jnp.square(f(theta) - y).sum() / (2 * len(X)))
        return jax.jvp(gradient, (theta,), (direction,))[1]

    return [
        lambda: [np.asarray(product(theta, direction, X, y)) for _ in range(case.steps)][-1].ravel()
    ]
