"""The arc-cosine kernel's forces, in tiles of in-place NumPy and in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..cases import Array, Pairs


def _sources(xp: Any, a: Any, w: Any, teacher_a: Any, teacher_w: Any) -> tuple[Any, Any, Any]:
    """Lengths and directions of students and teacher, and the weights of their forces."""
    both = xp.concatenate([w, teacher_w])
    lengths = xp.linalg.norm(both, axis=1)
    weights = xp.concatenate([-a / len(a), teacher_a / len(teacher_a)]) * lengths / (2 * np.pi)
    return lengths, both / lengths[:, None], weights


def _velocity(xp: Any, a: Any, lengths: Any, e: Any, sines: Any, pulled: Any) -> Any:
    along_w = pulled + sines[:, None] * e[: len(a)]
    along_a = lengths[: len(a)] * (along_w * e[: len(a)]).sum(axis=1)
    return xp.column_stack([along_a, a[:, None] * along_w])


def _tiled(rows: int, a: Array, *rest: Array) -> Array:
    lengths, e, weights = _sources(np, a, *rest)
    weighted, sines, pulled = weights[:, None] * e, np.empty_like(a), np.empty_like(rest[0])
    buffers = np.empty((2, rows, len(e)), a.dtype)
    for first in range(0, len(a), rows):
        own = slice(first, min(first + rows, len(a)))
        cosine, work = buffers[:, : own.stop - first]
        np.clip(np.matmul(-e[own], e.T, out=cosine), -1, 1, out=cosine)
        pulled[own] = np.arccos(cosine, out=work) @ weighted
        np.subtract(1, np.square(cosine, out=work), out=work)
        sines[own] = np.sqrt(work, out=work) @ weights
    return np.asarray(_velocity(np, a, lengths, e, sines, pulled))


def numpy_variants(case: Pairs, dtype: str) -> list[Callable[[], Array]]:
    return [partial(_tiled, rows, *case.arrays(dtype)) for rows in (16, 64, 256, 1024)]


def jax_variants(case: Pairs, dtype: str) -> list[Callable[[], Array]]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", val=True)
    arrays = [jnp.asarray(array) for array in case.arrays(dtype)]

    @jax.jit
    def velocity(a: Any, *rest: Any) -> Any:
        lengths, e, weights = _sources(jnp, a, *rest)
        cosine = jnp.clip(-e[: len(a)] @ e.T, -1, 1)
        sines = jnp.sqrt(1 - cosine**2) @ weights
        pulled = jnp.arccos(cosine) @ (weights[:, None] * e)
        return _velocity(jnp, a, lengths, e, sines, pulled)

    return [lambda: np.asarray(velocity(*arrays))]
