"""Targets that depend on a few coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.stored import stored_as
from ..dataset import LOSSES
from .base import Population, dimension


@stored_as("MultiIndex")
class MultiIndex(Population):
    """y = link(x[:, :k]) + noise·N(0, 1), with x ~ N(0, I) or, for "hypercube", uniform on {±1}ᵈ.

    `link` maps shape (n, k) to (n,). For `rf.reduced`, `dim` may be inf.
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
        loss: str = "square",
    ) -> None:
        dim = dimension(dim)
        self._set(
            dim=dim,
            link=check.function("link", link),
            k=check.integer("k", k, 1, min(dim, 2**31)),
            inputs=check.one_of("inputs", inputs, ("gaussian", "hypercube")),
            noise=check.non_negative("noise", noise),
            loss=check.one_of("loss", loss, LOSSES),
        )
        if self.noise and loss == "softmax":
            raise ValueError(
                "with the softmax loss the link gives classes, to which noise cannot be added"
            )
        self.link_at(np.ones((self.k + 1, self.k)))

    def link_at(self, z: Floats) -> Floats:
        y = check.result("link", self.link(check.frozen(z.view())), (len(z),), np.float64)
        return check.finite("what link gives", y)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim, signs=self.inputs == "hypercube")
        return X, self.labels_at(X, self.noise, seed, number)

    def labels_at(
        self, X: Floats, noise: float = 0.0, seed: int = 0, number: int = 0
    ) -> NDArray[Any]:
        target = self.link_at(X[:, : self.k])
        if self.loss == "softmax":  # the link gives the classes
            return target
        return self._labels(target, noise, seed, number)

    def __repr__(self) -> str:
        options = f"inputs={self.inputs!r}, noise={self.noise:g}, loss={self.loss!r}"
        return f"MultiIndex({self.dim}, k={self.k}, {options})"
