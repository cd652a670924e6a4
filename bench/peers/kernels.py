"""Tangent kernels: the arc-cosine formula, and a finite network's layer by layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import cg, expm_multiply

from ..cases import Array, Kernel, KernelFlow
from .tiled_numpy import activate


def arc_cosine(X: Array, Z: Array, rows: int = 64) -> Array:
    """In bands that fit the cache; if Z is X, from the diagonal on, and mirrored."""
    lengths, other = np.linalg.norm(X, axis=1), np.linalg.norm(Z, axis=1)
    e, other_e, dim = X / lengths[:, None], Z / other[:, None], X.shape[1]
    H, buffers = np.empty((len(X), len(Z)), X.dtype), np.empty((2, rows * len(Z)), X.dtype)
    for top in range(0, len(X), rows):
        band, left = slice(top, top + rows), top * (Z is X)
        out = H[band, left:]
        cosine, work = buffers[:, : out.size].reshape(2, *out.shape)
        np.clip(np.matmul(-e[band], other_e[left:].T, out=cosine), -1, 1, out=cosine)
        np.multiply(np.arccos(cosine, out=work), cosine, out=work)
        work *= -(1 + dim)
        work += np.sqrt(np.subtract(1, np.square(cosine, out=cosine), out=cosine), out=cosine)
        work *= lengths[band, None] / (2 * np.pi * dim)
        np.multiply(work, other[left:], out=out)
        if Z is X:
            H[top + rows :, band] = work[:, rows:].T * other[top + rows :, None]
    return H


def _layers(case: Kernel, a: Array, w: Array, X: Array) -> Array:
    """NumPy sees that a product with its own transpose is symmetric."""
    n, c, values = len(X), case.outputs, X @ w.T
    slopes = np.empty_like(values)
    activate(case.activation, values, slopes)
    features = np.multiply(slopes, a.T, out=slopes) if c == 1 else slopes[:, None] * a.T.copy()
    H = (features.reshape(n * c, -1) @ features.reshape(n * c, -1).T).reshape(n, c, n, c)
    H *= (X @ X.T)[:, None, :, None]
    outer = values @ values.T
    for k in range(c):
        H[:, k, :, k] += outer
    H /= len(w)
    return H.reshape(n * c, -1)


def _some(kernel: Callable[..., Any], *arguments: Any) -> Array:
    return np.asarray(kernel(*arguments))[::97, ::89].copy()


def numpy_variants(case: Kernel, dtype: str) -> list[Callable[[], Array]]:
    a, w, X = case.arrays(dtype)
    if case.width:
        return [partial(_some, _layers, case, a, w, X)]
    return [partial(_some, arc_cosine, X, X, rows) for rows in (16, 64, 256, 1024)]


def jax_variants(case: Kernel, dtype: str) -> list[Callable[[], Array]]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", val=True)

    def infinite(a: Any, w: Any, X: Any) -> Any:
        lengths, dots = jnp.linalg.norm(X, axis=1), X @ X.T
        sizes = jnp.outer(lengths, lengths)
        cosine = jnp.clip(dots / sizes, -1, 1)
        H = (1 + case.dim) * dots * jnp.arccos(-cosine) + sizes * jnp.sqrt(1 - cosine**2)
        return H / (2 * np.pi * case.dim)

    def finite(a: Any, w: Any, X: Any) -> Any:
        z = X @ w.T
        values, slopes = jax.jvp(getattr(jax.nn, case.activation), (z,), (jnp.ones_like(z),))
        features = slopes[:, None] * a.T
        H = jnp.einsum("nci,mdi->ncmd", features, features) * (X @ X.T)[:, None, :, None]
        H += (values @ values.T)[:, None, :, None] * jnp.eye(case.outputs, dtype=dtype)[:, None]
        return H.reshape(case.samples * case.outputs, -1) / len(w)

    kernel = jax.jit(finite if case.width else infinite)
    return [partial(_some, kernel, *map(jnp.asarray, case.arrays(dtype)))]


def flow_variants(case: KernelFlow, dtype: str) -> list[Callable[[], Array]]:
    X, y, Z = case.arrays(dtype)

    def by_modes(A: Array) -> Array:
        values, vectors = np.linalg.eigh(A)
        return vectors @ (-np.expm1(-values * case.t) / values * (y @ vectors))

    def by_series(A: Array) -> Array:
        return expm_multiply(
            case.t * np.block([[-A, y[:, None]], [np.zeros(len(y) + 1)]]), np.r_[0 * y, 1]
        )[:-1]

    def by_cholesky(A: Array) -> Array:
        return linalg.cho_solve(linalg.cho_factor(A.T, overwrite_a=True, check_finite=False), y)

    def predict(solve: Callable[[Array], Array]) -> Array:
        A = arc_cosine(X, X)
        A /= len(X)
        A[np.diag_indices(len(X))] += case.ridge
        return arc_cosine(Z, X) @ solve(A) / len(X)

    at_rest = [by_cholesky, lambda A: cg(A, y, rtol=1e-7)[0]]
    solvers = at_rest if np.isinf(case.t) else [by_modes, by_series][: 1 + (case.t <= 100)]
    return [partial(predict, solve) for solve in solvers]
