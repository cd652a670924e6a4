"""A population that the user draws."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..._base import checks as check
from ..._base.stored import stored_as
from ..dataset import LOSSES, Dataset
from .base import Population


@stored_as("Sampler")
class Sampler(Population):
    """A population of your own, for SGD: `draw(rng, n)` gives X of shape (n, dim), and y."""

    draw: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]]

    def __init__(
        self,
        draw: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]],
        dim: int,
        *,
        loss: str = "square",
    ) -> None:
        draw, dim = check.function("draw", draw), check.integer("dim", dim)
        self._set(draw=draw, dim=dim, loss=check.one_of("loss", loss, LOSSES))

    def sample_block(self, rows: int, seed: int, number: int) -> Dataset:
        drawn = self.draw(
            np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number])), rows
        )
        if not isinstance(drawn, (tuple, list)) or len(drawn) != 2:
            raise TypeError(f"draw must return X and y, not {type(drawn).__name__}")
        if np.shape(drawn[0]) != (rows, self.dim):
            raise ValueError(
                f"draw(rng, {rows}) must give X of shape {rows, self.dim}, not {np.shape(drawn[0])}"
            )
        return Dataset(*drawn, loss=self.loss)

    def __repr__(self) -> str:
        return f"Sampler({getattr(self.draw, '__name__', 'draw')}, {self.dim}, loss={self.loss!r})"
