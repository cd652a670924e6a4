"""JAX under jit and scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..cases import Array, Descent

jax.config.update("jax_enable_x64", val=True)

_ACTIVATIONS: dict[str, Any] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "sin": jnp.sin,
    "softplus": jax.nn.softplus,
    "gelu": partial(jax.nn.gelu, approximate=False),
}


def variants(case: Descent, dtype: str) -> list[Callable[[], Array]]:
    a0, w0, X, y = map(jnp.asarray, case.arrays(dtype))
    batch, sigma = case.batch or case.samples, _ACTIVATIONS[case.activation]

    def scaled_loss(weights: Any, x: Any, target: Any) -> Any:
        a, w = weights
        return 0.5 * case.width / batch * jnp.sum((target - sigma(x @ w) @ a / case.width) ** 2)

    @jax.jit
    def descend(weights: Any, X: Any, y: Any) -> Any:
        def step(weights: Any, number: Any) -> Any:
            first = number * batch % case.samples
            rows = [jax.lax.dynamic_slice_in_dim(array, first, batch) for array in (X, y)]
            gradient = jax.grad(scaled_loss)(weights, *rows)
            return jax.tree.map(lambda p, g: p - case.step * g, weights, gradient), None

        a, w = jax.lax.scan(step, weights, jnp.arange(case.steps))[0]
        return jnp.concatenate([a[:8].ravel(), w.T[:8].ravel()])

    return [lambda: np.asarray(descend((a0, w0.T), X, y))]
