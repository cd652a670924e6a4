"""SAM, Muon and dropout in JAX, under jit and scan."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..cases import Array, Recipe

jax.config.update("jax_enable_x64", val=True)


def polar_by_svd(matrix: Any) -> Any:
    left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left @ right


def polar_by_gram(matrix: Any) -> Any:
    values, vectors = jnp.linalg.eigh(matrix @ matrix.T)
    return (vectors / jnp.sqrt(values)) @ vectors.T @ matrix


def descent(
    case: Recipe, dtype: str, polar: Any = None, generator: str = "threefry2x32"
) -> Callable[[], Array]:
    a0, w0, X, y = map(jnp.asarray, case.arrays(dtype))

    @jax.grad
    def gradient(weights: Any, X: Any, y: Any, key: Any) -> Any:
        a, w = weights
        units = jax.nn.relu(X @ w)
        if case.method == "dropout":  # 16 bits for each choice are the fewest that will do
            kept = jax.random.bits(key, units.shape, jnp.uint16) >= round(case.dropout * 2**16)
            units = jnp.where(kept, units / (1 - case.dropout), 0)
        return 0.5 * case.width / case.samples * jnp.sum((y - units @ a / case.width) ** 2)

    def moved(weights: Any, size: Any, direction: Any) -> Any:
        return jax.tree.map(lambda p, g: p + size * g, weights, direction)

    @jax.jit
    def descend(weights: Any, X: Any, y: Any) -> Any:
        def step(carried: Any, key: Any) -> Any:
            weights, momentum = carried
            g = gradient(weights, X, y, key)
            if case.method == "SAM":
                norm = jnp.sqrt(sum(jnp.sum(part**2) for part in g))
                g = gradient(moved(weights, case.radius / norm, g), X, y, key)
            if case.method == "Muon":
                momentum = moved(g, case.beta, momentum)
                g = momentum[0], polar(momentum[1])
            return (moved(weights, -case.step, g), momentum), None

        keys = jax.random.split(jax.random.key(0, impl=generator), case.steps)
        a, w = jax.lax.scan(step, (weights, jax.tree.map(jnp.zeros_like, weights)), keys)[0][0]
        return a[:8], w.T[:8]

    return lambda: case.moved(*jax.device_get(descend((a0, w0.T), X, y)))


def variants(case: Recipe, dtype: str) -> list[Callable[[], Array]]:
    if case.method == "Muon":
        return [descent(case, dtype, polar) for polar in (polar_by_svd, polar_by_gram)]
    if case.method == "dropout":
        return [descent(case, dtype, generator=name) for name in ("threefry2x32", "rbg")]
    return [descent(case, dtype)]
