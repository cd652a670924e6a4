"""The multi-index model: a population whose target depends on a few coordinates of x."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ..losses import LossLike
from .population import Population, checked_dim, population_loss


@stored_as("MultiIndex")
class MultiIndex(Population):
    """The population with y = link(x₁, …, xₖ) + noise·N(0, 1).

    Args:
        dim: The dimension d of the inputs. For `rf.reduced` it may be inf.
        link: A function from the first k columns of the inputs, (n, k), to the targets, (n,).
        k: The number of coordinates that the target depends on.
        inputs: "gaussian" for x ~ N(0, I), or "hypercube" for x uniform on {±1}ᵈ.
        noise: The standard deviation of the noise in the targets.
        loss: As for `Dataset`. For a loss of the margin, y is the noisy target's sign. For the
            softmax loss, the link gives class labels, and there can be no noise.
    """

    link: Callable[[Floats], ArrayLike]
    k: int
    inputs: str
    noise: float

    def __init__(
        self,
        dim: float,
        link: Callable[[Floats], ArrayLike],
        k: int,
        *,
        inputs: str = "gaussian",
        noise: float = 0.0,
        loss: LossLike = "square",
    ) -> None:
        dim = checked_dim(dim)
        self._set(
            dim=dim,
            link=check.function("link", link),
            k=check.integer("k", k, 1, min(dim, 2**31)),
            inputs=check.one_of("inputs", inputs, ("gaussian", "hypercube")),
            noise=check.non_negative("noise", noise),
            loss=population_loss(loss),
        )
        if self.noise and self.loss.takes_classes:
            raise ValueError(
                "with the softmax loss the link gives classes, to which noise cannot be added"
            )
        # One trial call reports a link of the wrong shape here, and not in the middle of a run.
        self.link_at(np.ones((self.k + 1, self.k)))

    def link_at(self, z: Floats) -> Floats:
        """The link's values, (n,), at the rows of z, (n, k). It refuses any that is not finite."""
        y = check.result("link", self.link(check.frozen(z.view())), (len(z),), np.float64)
        return check.finite("what link gives", y)

    def _draw(self, samples: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, samples, self.dim, signs=self.inputs == "hypercube")
        return X, self.labels_at(X, self.noise, seed, number)

    def labels_at(
        self, X: Floats, noise: float = 0.0, seed: int = 0, number: int = 0
    ) -> NDArray[Any]:
        """The targets y for the inputs X. Any noise is that of the draw `number` of `seed`."""
        target = self.link_at(X[:, : self.k])
        if self.loss.takes_classes:  # the link gives the classes
            return target
        return self._noisy_targets(target, noise, seed, number)

    def __repr__(self) -> str:
        options = f"inputs={self.inputs!r}, noise={self.noise:g}, loss={self.loss!r}"
        return f"MultiIndex({self.dim}, k={self.k}, {options})"
