"""The interface of a statistical family: what `descend` and `estimate` need of its laws p(x; θ)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import Floats
from .._base.pseudo_inverse import inverse_root

_RANK_CUT = 1e-12  # eigenvalues of the Fisher matrix below this relative size count as 0
_STALE_RATE = 0.98  # an online step reuses G⁻¹ until its rate has fallen to this share


class FamilyInterface(ABC):
    """The formulas of a family whose parameters θ are a float64 vector of length P.

    A family gives the abstract methods. The others have defaults that work from the Fisher matrix
    G, and a family may replace them with exact formulas. All are private, because they take
    arguments that are checked already; `Family` has the public methods that do the checking.
    """

    @abstractmethod
    def _is_valid(self, theta: Floats) -> bool:
        """Whether this finite vector, of any length, is the θ of a law in the family."""

    @abstractmethod
    def _domain_text(self) -> str:
        """The words that complete the message "theta must be ...", for a θ that is not valid."""

    @abstractmethod
    def _checked_samples(self, x: ArrayLike) -> NDArray[Any]:
        """A user's samples, as an array with the samples along its first axis.

        Raises:
            ValueError: They are not samples of this family.
        """

    @abstractmethod
    def _score(self, theta: Floats, x: NDArray[Any]) -> Floats:
        """∇ log p(x; θ), (n, P), for n samples in the form that `_checked_samples` gives."""

    @abstractmethod
    def _sample(self, theta: Floats, rng: np.random.Generator, n: int) -> NDArray[Any]:
        """Draw n samples of the law at θ, with all the randomness from `rng`."""

    @abstractmethod
    def _fisher(self, theta: Floats) -> Floats:
        """The Fisher matrix G = E[score scoreᵀ] at θ, (P, P)."""

    def _inverse_fisher(self, theta: Floats) -> Floats:
        """G⁻¹, (P, P). It is a pseudo-inverse if G is singular, and NaN if G is not finite."""
        matrix = self._fisher(theta)
        if not np.isfinite(matrix).all():
            return matrix * np.nan
        root = inverse_root(matrix, matrix.diagonal(), _RANK_CUT)
        return root @ root.T

    def _spans(self, theta: Floats) -> tuple[Floats, Floats]:
        """Say where, and over what distances, a loss is to be differenced near θ.

        Returns:
            The point to difference at, which is θ by default. Then each parameter's span, (P,): the
            distance over which it changes the law a great deal, which is about 1/√Gₖₖ.
        """
        diagonal = self._fisher(theta).diagonal()
        spans, sizes = np.maximum(diagonal, 1e-300) ** -0.5, np.maximum(np.abs(theta), 1)
        # Little information may mean large units, or a law that is saturated, as at a large logit.
        # In the second case the information changes a great deal within the span.
        for k in np.flatnonzero(spans > 4 * sizes):
            moved = theta + (np.arange(len(theta)) == k) * spans[k] / 100
            with np.errstate(all="ignore"):
                is_steady = diagonal[k] > 0 and self._is_valid(moved)
                if not (is_steady and abs(self._fisher(moved)[k, k] / diagonal[k] - 1) < 0.1):
                    spans[k] = sizes[k]
        return theta, spans

    def _chart(self) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
        """The functions from θ to the coordinates in which a flow is integrated, and back.

        The natural gradient flow is the same in any coordinates. By default they are θ itself.
        """
        return np.asarray, np.asarray

    def _chart_units(self, theta: Floats) -> Floats:
        """The size at θ of a large change in each coordinate of the chart, (P,), to scale `tol`."""
        return self._spans(theta)[1]

    def _natural_in_chart(self, theta: Floats, gradient: Floats) -> Floats:
        """G⁻¹ times a gradient with respect to θ, as a velocity in the chart's coordinates."""
        return self._inverse_fisher(theta) @ gradient

    def _online_step(
        self, theta: Floats, memory: Any, x: NDArray[Any], rate: float
    ) -> tuple[Floats, Any]:
        """Learn from one sample: θ ← θ + rate·G⁻¹·score.

        Args:
            theta: The estimate so far.
            memory: What the last step returned beside θ; None at the first. Checkpoints hold it.
            x: An array of one sample.
            rate: The sample's weight, between 0 and 1.

        Returns:
            The new θ and the new memory. By default that is G⁻¹, with the rate when it was found.
        """
        if memory is None or rate < _STALE_RATE * memory[0]:
            memory = rate, self._inverse_fisher(theta)
        score = self._score(theta, x)[0]
        change = rate * memory[1] @ score
        # An early step is held to a length of 1/2 in the Fisher metric, and to the family.
        change /= max(1.0, 2 * np.sqrt(abs(rate * score @ change)))
        while np.isfinite(change).all() and change.any() and not self._is_valid(theta + change):
            change /= 2
        return theta + change, memory
