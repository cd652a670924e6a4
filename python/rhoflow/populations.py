"""Laws of (x, y): data without end."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as check
from . import _core
from ._checks import Floats
from ._immutable import Immutable
from .dataset import LOSSES, Dataset
from .network import Network

_FIXED_ROWS = 16_384


class Population(Immutable):
    """With the logistic loss, y is the sign of the target; with softmax, its largest output."""

    dim: int
    loss: str

    def sample(self, n: int, *, seed: int | None = None) -> Dataset:
        """n independent rows."""
        n = check.integer("n", n)
        check.fits_in_memory(
            f"a sample of {n:,} rows", 24.0 * n * self._finite_dim(), "sgd draws its own"
        )
        return self._block(n, check.seed(seed), 0)

    def _block(self, rows: int, seed: int, number: int) -> Dataset:
        self._finite_dim()
        X, y = self._draw(rows, seed, number)
        # Our own inputs are finite and no one else's, so one column is enough to check and copy.
        names = tuple(f"x{k + 1}" for k in range(self.dim))
        return Dataset(X[:, :1], y, loss=self.loss)._changed(X=X, feature_names=names)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        raise NotImplementedError

    def _finite_dim(self) -> int:
        if math.isinf(self.dim):
            raise ValueError("a population with dim=inf is for the equations of rf.reduced alone")
        return self.dim

    def _labels(self, target: Floats, noise: float, seed: int, number: int) -> NDArray[Any]:
        if noise:
            normals = _core.normals(seed, True, number, len(target), target.size // len(target))
            target = target + noise * normals.reshape(target.shape)
        if self.loss == "softmax" and target.size > len(target):
            return np.asarray(target.argmax(axis=1))
        return np.where(target > 0, 1, -1) if self.loss in ("logistic", "softmax") else target

    @cached_property
    def _fixed(self) -> Dataset:
        """A sample that stands in for the population where nothing exact is needed, or known."""
        return self._block(_FIXED_ROWS, 0, 2**64 - 1)

    @cached_property
    def _probe(self) -> Dataset:
        rows = self._block(256, 0, 2**64 - 2)
        # So few rows may lack a rare class.
        return rows._changed(classes=self._fixed.classes) if self.loss == "softmax" else rows


class GaussianTeacher(Population):
    """x ~ N(0, cov) and y = teacher(x) + noise·N(0, 1).

    `cov` is a matrix, or its diagonal, or a number; the identity by default.
    """

    teacher: Network
    noise: float
    variances: Floats
    axes: Floats | None  # cov = axes diag(variances) axesᵀ; None for the coordinate axes

    def __init__(
        self,
        teacher: Network,
        *,
        noise: float = 0.0,
        cov: ArrayLike | None = None,
        loss: str = "square",
    ) -> None:
        dim = check.instance("teacher", teacher, Network).dim
        variances, axes = _principal_axes(1.0 if cov is None else cov, dim)
        self._set(
            teacher=teacher,
            dim=dim,
            noise=check.non_negative("noise", noise),
            variances=variances,
            axes=axes,
            loss=check.one_of("loss", loss, LOSSES),
        )

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim)
        if self.axes is not None:
            X = _core.product(X, self._root)
        elif (self.variances != 1).any():
            X *= np.sqrt(self.variances)
        return X, self._labels(self.teacher._predict(X), self.noise, seed, number)

    @cached_property
    def _root(self) -> Floats:
        assert self.axes is not None
        return np.ascontiguousarray((self.axes * np.sqrt(self.variances)).T)

    def __repr__(self) -> str:
        return f"GaussianTeacher({self.teacher!r}, noise={self.noise:g}, loss={self.loss!r})"


class TwoGaussians(Population):
    """y = ±1, and x ~ N(0, (1 + y·delta)² I) on the first `informative` axes; N(0, I) on the rest.

    For `rf.reduced`, `dim` may be inf, and `informative` is then a share between 0 and 1.
    """

    delta: float
    informative: float

    def __init__(
        self, dim: float, delta: float, *, informative: float | None = None, loss: str = "square"
    ) -> None:
        dim = _dimension(dim)
        if not abs(check.real("delta", delta)) <= 1:
            raise ValueError(f"delta must lie between −1 and 1, not {delta}")
        if math.isinf(dim):
            informative = 1.0 if informative is None else check.positive("informative", informative)
            if informative > 1:
                raise ValueError(f"with dim=inf, informative is a share up to 1, not {informative}")
        else:
            informative = (
                dim if informative is None else check.integer("informative", informative, 1, dim)
            )
        loss = check.one_of("loss", loss, LOSSES)
        self._set(dim=dim, delta=float(delta), informative=informative, loss=loss)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim)
        y = _core.normals(seed, True, number, rows, 1, signs=True)
        X[:, : int(self.informative)] *= 1 + self.delta * y
        return X, y[:, 0]

    def __repr__(self) -> str:
        options = f"informative={self.informative:g}, loss={self.loss!r}"
        return f"TwoGaussians({self.dim}, {self.delta:g}, {options})"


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
        dim = _dimension(dim)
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
        self._link(np.ones((self.k + 1, self.k)))

    def _link(self, z: Floats) -> Floats:
        y = check.result("link", self.link(check.frozen(z.view())), (len(z),), np.float64)
        return check.finite("what link gives", y)

    def _draw(self, rows: int, seed: int, number: int) -> tuple[Floats, ArrayLike]:
        X = _core.normals(seed, False, number, rows, self.dim, signs=self.inputs == "hypercube")
        return X, self._labels_at(X, self.noise, seed, number)

    def _labels_at(
        self, X: Floats, noise: float = 0.0, seed: int = 0, number: int = 0
    ) -> NDArray[Any]:
        target = self._link(X[:, : self.k])
        if self.loss == "softmax":  # the link gives the classes
            return target
        return self._labels(target, noise, seed, number)

    def __repr__(self) -> str:
        options = f"inputs={self.inputs!r}, noise={self.noise:g}, loss={self.loss!r}"
        return f"MultiIndex({self.dim}, k={self.k}, {options})"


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

    def _block(self, rows: int, seed: int, number: int) -> Dataset:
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


def _dimension(dim: Any) -> Any:
    return math.inf if isinstance(dim, float) and dim == math.inf else check.integer("dim", dim)


def _principal_axes(cov: ArrayLike, dim: int) -> tuple[Floats, Floats | None]:
    matrix = check.floats("cov", cov, np.float64)
    if matrix.shape not in ((), (dim,), (dim, dim)):
        raise ValueError(f"cov must have shape ({dim}, {dim}) or ({dim},), not {matrix.shape}")
    size = np.abs(check.finite("cov", matrix)).max()
    variances, axes = np.broadcast_to(matrix.diagonal() if matrix.ndim == 2 else matrix, dim), None
    if matrix.ndim == 2 and np.count_nonzero(matrix) > np.count_nonzero(variances):
        if np.abs(matrix - matrix.T).max() > 1e-6 * size:
            raise ValueError("cov must be symmetric")
        variances, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    if variances.min() < -1e-7 * size:
        raise ValueError(
            f"cov must be positive semidefinite, but has the eigenvalue {variances.min():g}"
        )
    return np.maximum(variances, 0), axes if axes is None else np.ascontiguousarray(axes)
