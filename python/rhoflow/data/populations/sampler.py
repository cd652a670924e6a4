"""A population whose samples come from a function of the user's."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..._base import checks as check
from ..._base.stored import stored_as
from ..dataset import Dataset
from ..losses import LossLike
from .population import Population, population_loss


@stored_as("Sampler")
class Sampler(Population):
    """A population of your own, given by a function that draws from it, for use with `sgd`.

    Args:
        draw: `draw(rng, n)` returns n independent samples as X, (n, dim), and y. For runs to be
            repeatable, it must take all its randomness from the NumPy generator `rng`.
        dim: The dimension d of the inputs.
        loss: As for `Dataset`.
    """

    draw: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]]

    def __init__(
        self,
        draw: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]],
        dim: int,
        *,
        loss: LossLike = "square",
    ) -> None:
        draw, dim = check.function("draw", draw), check.integer("dim", dim)
        self._set(draw=draw, dim=dim, loss=population_loss(loss))

    def _draw(self, samples: int, seed: int, number: int) -> tuple[ArrayLike, ArrayLike]:
        drawn = self.draw(
            np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number])), samples
        )
        if not isinstance(drawn, (tuple, list)) or len(drawn) != 2:
            raise TypeError(f"draw must return X and y, not {type(drawn).__name__}")
        X, y = drawn
        if np.shape(X) != (samples, self.dim):
            raise ValueError(
                f"draw(rng, {samples}) must give X of shape {samples, self.dim}, not {np.shape(X)}"
            )
        return X, y

    def _dataset_of(self, X: ArrayLike, y: ArrayLike) -> Dataset:
        """The user's inputs may hold anything and may be reused, so they are checked and copied."""
        return Dataset(X, y, loss=self.loss)

    def __repr__(self) -> str:
        return f"Sampler({getattr(self.draw, '__name__', 'draw')}, {self.dim}, loss={self.loss!r})"
