"""A family of laws p(x; θ), with θ a vector."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.pseudo_inverse import inverse_root
from .._base.stored import stored_as

# Draws are enough if the Fisher matrix's relative error is at most this over the root of `draws`.
_ERROR_FACTOR = 5.0
_MORE_DRAWS = (1, 4, 16, 64, 256)


@stored_as("families.Family")
class Family(Immutable):
    """A family of your own.

    Args:
        score: (θ, x) → ∇ log p(x; θ), of shape (n, P), for n samples x.
        sample: (θ, rng, n) → n samples. The Fisher matrix is then the mean of the score's outer
            product over `draws` of them, always from the same seed.
        fisher: θ → the Fisher matrix, if you have it.
        valid: θ → whether it lies in the family.
        draws: For the Fisher matrix, whose relative error is about 2/√draws. Where rare events
            rule the score, up to 256 times as many are taken to keep it under 5/√draws.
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
        """∇ log p(x; θ) for each sample: (n, P)."""
        return self._score(self._checked("theta", theta), self._samples(x))

    def fisher(self, theta: ArrayLike) -> Floats:
        """E[score scoreᵀ], (P, P)."""
        return self._fisher(self._checked("theta", theta))

    def sample(self, theta: ArrayLike, n: int, *, seed: int | None = None) -> NDArray[Any]:
        rng = np.random.default_rng(check.seed(seed))
        return self._sample(self._checked("theta", theta), rng, check.integer("n", n))

    def natural(self, theta: ArrayLike, gradient: ArrayLike) -> Floats:
        """G⁻¹ times a gradient; of least norm, where G is singular."""
        point = self._checked("theta", theta)
        slope = check.finite(
            "gradient", np.atleast_1d(check.floats("gradient", gradient, np.float64))
        )
        if slope.shape != point.shape:
            raise ValueError(f"gradient must have shape {point.shape}, not {slope.shape}")
        return self._inverse(point) @ slope

    def __repr__(self) -> str:
        return f"Family({getattr(self.functions['score'], '__name__', 'score')})"

    def _checked(self, name: str, theta: ArrayLike) -> Floats:
        point = check.finite(name, np.atleast_1d(check.floats(name, theta, np.float64)))
        if point.ndim != 1 or not self._valid(point):
            raise ValueError(f"{name} must be {self._domain()}, not {point.tolist()}")
        return point

    def _domain(self) -> str:
        return "a vector that valid accepts"

    def _valid(self, theta: Floats) -> bool:
        return "valid" not in self.functions or bool(self.functions["valid"](theta))

    def _samples(self, x: ArrayLike) -> NDArray[Any]:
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

    def _inverse(self, theta: Floats) -> Floats:
        matrix = self._fisher(theta)
        if not np.isfinite(matrix).all():
            return matrix * np.nan
        root = inverse_root(matrix, matrix.diagonal(), 1e-12)
        return root @ root.T

    def _spans(self, theta: Floats) -> tuple[Floats, Floats]:
        """Where to difference a loss, and each parameter's distance to a much changed law."""
        diagonal = self._fisher(theta).diagonal()
        spans, sizes = np.maximum(diagonal, 1e-300) ** -0.5, np.maximum(np.abs(theta), 1)
        # Little information may mean large units, or a law that is saturated, as at a large logit.
        # In the second case the information changes a great deal within the span.
        for k in np.flatnonzero(spans > 4 * sizes):
            moved = theta + (np.arange(len(theta)) == k) * spans[k] / 100
            with np.errstate(all="ignore"):
                is_steady = diagonal[k] > 0 and self._valid(moved)
                if not (is_steady and abs(self._fisher(moved)[k, k] / diagonal[k] - 1) < 0.1):
                    spans[k] = sizes[k]
        return theta, spans

    def _chart(self) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
        """To and from the coordinates in which a flow is integrated, which do not change it."""
        return np.asarray, np.asarray

    def _chart_units(self, theta: Floats) -> Floats:
        """The size of a large change in each of those, which `tol` is relative to."""
        return self._spans(theta)[1]

    def _charted(self, theta: Floats, gradient: Floats) -> Floats:
        """G⁻¹ times a gradient, in those."""
        return self._inverse(theta) @ gradient

    def _learn(
        self, theta: Floats, memory: Any, x: NDArray[Any], rate: float
    ) -> tuple[Floats, Any]:
        """One online step. It remembers G⁻¹ until the rate has fallen by 2%."""
        if memory is None or rate < 0.98 * memory[0]:
            memory = rate, self._inverse(theta)
        score = self._score(theta, x)[0]
        change = rate * memory[1] @ score
        # An early step is held to a length of 1/2 in the Fisher metric, and to the family.
        change /= max(1.0, 2 * np.sqrt(abs(rate * score @ change)))
        while np.isfinite(change).all() and change.any() and not self._valid(theta + change):
            change /= 2
        return theta + change, memory
