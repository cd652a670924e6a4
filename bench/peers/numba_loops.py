"""Batch-1 SGD in Numba with fastmath, with the weights laid out either way."""

from collections.abc import Callable

import numba
import numpy as np

from ..cases import Array, Descent


@numba.njit(fastmath=True)
def _finish_step(a: Array, z: Array, target: float, step: float, tanh: bool) -> None:
    """Update a, and turn z into the factor on x in each w's update."""
    zero, one = a.dtype.type(0), a.dtype.type(1)
    if tanh:
        for i in range(len(a)):
            z[i] = np.tanh(z[i])
    else:
        for i in range(len(a)):
            z[i] = max(z[i], zero)
    f = zero
    for i in range(len(a)):
        f += a[i] * z[i]
    u = step * (target - f / a.dtype.type(len(a)))
    for i in range(len(a)):
        slope = one - z[i] * z[i] if tanh else (one if z[i] > 0 else zero)
        a[i], z[i] = a[i] + u * z[i], u * a[i] * slope


@numba.njit(fastmath=True)
def _by_particle(
    a: Array, w: Array, X: Array, y: Array, step: float, steps: int, tanh: bool
) -> None:
    z = np.empty_like(a)
    for s in range(steps):
        x = X[s % len(X)]
        for i in range(len(a)):
            total = a.dtype.type(0)
            for k in range(len(x)):
                total += w[i, k] * x[k]
            z[i] = total
        _finish_step(a, z, y[s % len(X)], step, tanh)
        for i in range(len(a)):
            factor = z[i]
            if factor != 0:
                for k in range(len(x)):
                    w[i, k] += factor * x[k]


@numba.njit(fastmath=True)
def _by_feature(
    a: Array, w: Array, X: Array, y: Array, step: float, steps: int, tanh: bool
) -> None:
    z = np.empty_like(a)
    for s in range(steps):
        x = X[s % len(X)]
        z[:] = 0
        for k in range(len(x)):
            feature = x[k]
            for i in range(len(a)):
                z[i] += w[k, i] * feature
        _finish_step(a, z, y[s % len(X)], step, tanh)
        for k in range(len(x)):
            feature = x[k]
            for i in range(len(a)):
                w[k, i] += z[i] * feature


def variants(case: Descent, dtype: str) -> list[Callable[[], Array]]:
    a0, w0, X, y = case.arrays(dtype)
    rest = (X, y[:, 0].copy(), X.dtype.type(case.step), case.steps, case.activation == "tanh")

    def by_particle() -> Array:
        a, w = a0[:, 0].copy(), w0.copy()
        _by_particle(a, w, *rest)
        return np.concatenate([a[:8], w[:8].ravel()])

    def by_feature() -> Array:
        a, w = a0[:, 0].copy(), w0.T.copy()
        _by_feature(a, w, *rest)
        return np.concatenate([a[:8], w.T[:8].ravel()])

    return [by_particle, by_feature]
