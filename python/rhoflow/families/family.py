"""`Family`: the public methods of every family, and a family made from a user's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from .interface import FamilyInterface

# Draws are enough if the Fisher matrix's relative error is at most this over the root of `draws`.
_ERROR_FACTOR = 5.0
_MORE_DRAWS = (1, 4, 16, 64, 256)  # the multiples of `draws` that are tried in turn


@stored_as("families.Family")
class Family(FamilyInterface, Immutable):
    """A family of probability laws p(x; θ), with θ a vector of P parameters.

    Make one of your own from its score and either `sample` or `fisher`. `Gaussian` and
    `Categorical` are built in, and have the same methods.

    Args:
        score: The function from θ and n samples x to ∇ log p(x; θ), of shape (n, P).
        sample: The function from θ, a NumPy generator and n to n samples. Without `fisher`, the
            Fisher matrix is the mean of the score's outer product over `draws` samples, always from
            the same seed.
        fisher: The function from θ to the Fisher matrix, (P, P), if you have a formula for it.
        valid: The function that says whether a θ lies in the family. By default every θ does.
        draws: The number of samples for the Fisher matrix, whose relative error is about 2/√draws.
            Where rare events rule the score, up to 256 times as many are taken to keep it under
            5/√draws.
    """

    functions: dict[str, Any]
    draws: int

    def __init__(
        self,
        score: Callable[[Floats, Any], ArrayLike],
        sample: Callable[[Floats, np.random.Generator, int], ArrayLike] | None = None,
        *,
        fisher: Callable[[Floats], ArrayLike] | None = None,
        valid: Callable[[Floats], Any] | None = None,
        draws: int = 20_000,
    ) -> None:
        if sample is None and fisher is None:
            raise TypeError("a Family needs sample= or fisher=, for its Fisher matrix")
        given = {"sample": sample, "fisher": fisher, "valid": valid}
        functions = {name: check.function(name, f) for name, f in given.items() if f is not None}
        self._set(
            functions={"score": check.function("score", score), **functions},
            draws=check.integer("draws", draws),
        )

    def score(self, theta: ArrayLike, x: ArrayLike) -> Floats:
        """The score ∇ log p(x; θ) at each of the n samples x, (n, P)."""
        return self._score(self._checked_theta("theta", theta), self._checked_samples(x))

    def fisher(self, theta: ArrayLike) -> Floats:
        """The Fisher matrix G = E[score scoreᵀ] at θ, (P, P)."""
        return self._fisher(self._checked_theta("theta", theta))

    def sample(self, theta: ArrayLike, n: int, *, seed: int | None = None) -> NDArray[Any]:
        """Draw n samples from the law with the parameters θ."""
        rng = np.random.default_rng(check.seed(seed))
        return self._sample(self._checked_theta("theta", theta), rng, check.integer("n", n))

    def natural(self, theta: ArrayLike, gradient: ArrayLike) -> Floats:
        """The natural gradient G⁻¹·gradient at θ. Where G is singular, it has the least norm."""
        point = self._checked_theta("theta", theta)
        slope = check.finite(
            "gradient", np.atleast_1d(check.floats("gradient", gradient, np.float64))
        )
        if slope.shape != point.shape:
            raise ValueError(f"gradient must have shape {point.shape}, not {slope.shape}")
        return self._inverse_fisher(point) @ slope

    def __repr__(self) -> str:
        return f"Family({getattr(self.functions['score'], '__name__', 'score')})"

    def _checked_theta(self, name: str, theta: ArrayLike) -> Floats:
        """The argument `name` as a float64 vector, which must lie in the family."""
        point = check.finite(name, np.atleast_1d(check.floats(name, theta, np.float64)))
        if point.ndim != 1 or not self._is_valid(point):
            raise ValueError(f"{name} must be {self._domain_text()}, not {point.tolist()}")
        return point

    def _domain_text(self) -> str:
        return "a vector that valid accepts"

    def _is_valid(self, theta: Floats) -> bool:
        return "valid" not in self.functions or bool(self.functions["valid"](theta))

    def _checked_samples(self, x: ArrayLike) -> NDArray[Any]:
        samples = np.atleast_1d(check.rectangular("x", x))
        if len(samples) == 0:
            raise ValueError("x has no rows")
        return check.finite("x", samples) if samples.dtype.kind == "f" else samples

    def _score(self, theta: Floats, x: NDArray[Any]) -> Floats:
        scores = self.functions["score"](theta, x)
        return check.result("score", scores, (len(x), len(theta)), np.float64)

    def _sample(self, theta: Floats, rng: np.random.Generator, n: int) -> NDArray[Any]:
        if "sample" not in self.functions:
            raise TypeError("this Family was given no sample=")
        return np.asarray(self.functions["sample"](theta, rng, n))

    def _fisher(self, theta: Floats) -> Floats:
        if "fisher" not in self.functions:
            return self._sampled_fisher(theta)
        return check.result(
            "fisher", self.functions["fisher"](theta), (len(theta),) * 2, np.float64
        )

    def _sampled_fisher(self, theta: Floats) -> Floats:
        """Estimate the Fisher matrix from draws, taking more until its diagonal is reliable."""
        for count in (factor * self.draws for factor in _MORE_DRAWS):
            scores = self._score(theta, self._sample(theta, np.random.default_rng(0), count))
            matrix = scores.T @ scores / count
            with np.errstate(all="ignore"):
                standard = scores.T / np.sqrt(matrix.diagonal())[:, None]
                error = np.square(standard).std(axis=1) / np.sqrt(count)
            # The score's mean is 0, so one far from that shows events that were never drawn.
            is_biased = np.abs(standard.mean(axis=1)) > _ERROR_FACTOR / np.sqrt(self.draws)
            if not (is_biased | (error > _ERROR_FACTOR / np.sqrt(self.draws))).any():
                return matrix
        raise ValueError(
            f"at θ = {theta.tolist()}, {count:,} draws do not give the Fisher matrix: rare events "
            "rule the score, or its mean is not 0. Give fisher=, or check score against sample"
        )
