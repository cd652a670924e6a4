"""In-place NumPy, in tiles that fit the cache."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtr

from ..cases import Array, Descent


def activate(name: str, z: Array, slope: Array) -> None:
    """Overwrite z with σ(z), and fill in σ′(z)."""
    if name == "relu":
        np.greater(z, 0, out=slope)
        z *= slope
    elif name == "tanh":
        np.tanh(z, out=z)
        np.subtract(1, np.square(z, out=slope), out=slope)
    elif name == "sin":
        np.cos(z, out=slope)
        np.sin(z, out=z)
    elif name == "softplus":
        expit(z, out=slope)
        np.log1p(np.exp(z, out=z), out=z)
    else:
        gate = ndtr(z)
        slope[...] = gate + z * np.exp(-0.5 * z * z) * 0.3989422804014327
        z *= gate


def descent(case: Descent, dtype: str, tile_entries: int) -> Callable[[], Array]:
    a0, w0, X, y = case.arrays(dtype)
    batch = case.batch or case.samples
    rows = min(batch, max(tile_entries // case.width, 16))
    values, slopes = np.empty((2, rows, case.width), dtype)

    def run() -> Array:
        a, w = a0.copy(), w0.T.copy()
        va, vw, term = np.empty_like(a), np.empty_like(w), np.empty_like(w)
        for step in range(case.steps):
            start = step * batch % case.samples
            for first in range(start, start + batch, rows):
                x = X[first : min(first + rows, start + batch)]
                h, slope = np.matmul(x, w, out=values[: len(x)]), slopes[: len(x)]
                activate(case.activation, h, slope)
                u = (y[first : first + len(x)] - h @ a / case.width) * (case.step / batch)
                np.add(0 if first == start else va, h.T @ u, out=va)
                if case.outputs == 1:  # a and u then go on the small arrays
                    x = x * u
                else:
                    slope *= np.matmul(u, a.T, out=h)
                np.matmul(x.T, slope, out=vw if first == start else term)
                if first > start:
                    vw += term
            if case.outputs == 1:
                vw *= a.T
            a += va
            w += vw
        return np.concatenate([a[:8].ravel(), w.T[:8].ravel()])

    return run


def variants(case: Descent, dtype: str) -> list[Callable[[], Array]]:
    return [descent(case, dtype, entries) for entries in (2**16, 2**18, 2**20, 2**23)]
