"""The state of the kernel limit."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import Floats
from .._base.immutable import Immutable, from_attributes
from .._base.stored import stored_as
from ..data.dataset import Dataset
from ..models.infinite_network import Model
from ..models.network import Network
from .base import Kernel, Product
from .features import feature_sums
from .linear_flow import LinearFlow
from .matrices import kernel_of


@stored_as("KernelPredictor")
class KernelPredictor(Immutable):
    """f(x) = f₀(x) + Σⱼ H(x, xⱼ) βⱼ, over the training inputs xⱼ. Call it as you would a network.

    Attributes:
        model: The start. f₀ is a `Network`'s own prediction, and 0 at infinite width.
        data: The training data.
        coefficients: β, with a row for each of its rows and a column for each output.
        weights: None, unless the flow was solved from the features φᵢ of a network whose only
            moving part is a. Then f(x) = f₀(x) + Σᵢ weightsᵢ φᵢ(x), with a row for each particle.
            Predictions use this sum, since the one over β can cancel to no digits at all.
        time: On the flow's own clock, which is ∫ξ under a schedule.
    """

    model: Model
    data: Dataset
    rates: tuple[float, ...]
    ridge: float
    tol: float
    coefficients: Floats
    weights: Floats | None
    time: float
    _moved: Floats  # Hβ on the training inputs, for the records

    def __init__(
        self, model: Model, data: Dataset, rates: tuple[float, ...], ridge: float, tol: float
    ) -> None:
        self._set(model=model, data=data, rates=rates, ridge=ridge, tol=tol, time=0.0)
        zeros = np.zeros((len(data), self.template.outputs or 1))
        self._set(coefficients=zeros, weights=None, _moved=zeros)

    def __call__(self, X: ArrayLike) -> Floats:
        """The predictions for the rows of X: (n,), or (n, c) for c outputs."""
        return self._shaped(self.predict_unchecked(self.template.checked_inputs("X", X)))

    def variance(self, X: ArrayLike) -> Floats:
        """Of each output's prediction at the rows of X, (n,), over starts f₀ ~ GP(0, nngp)."""
        if isinstance(self.model, Network):
            raise TypeError(
                "a finite network has one start; the variance is for an InfiniteNetwork"
            )
        if self.data.loss != "square":
            raise ValueError(f"the variance needs the square loss, not the {self.data.loss} loss")
        Z, train = self.template.checked_inputs("X", X).astype(float), self._X
        prior, flow = kernel_of(self.model, None), self._linear_flow(self.time)
        count = flow.columns_at_once()
        covariance, parts = prior.repeated_product(train, train, len(Z)), []
        # f(z) − its mean = f₀(z) − g·f₀(training inputs), where g is β for the residual H(·, z).
        for z in np.split(Z, range(count, len(Z), count)):
            g = flow.solved(self._kernel.matrix(train, z))
            shared = covariance(g) - 2 * prior.matrix(train, z)
            parts.append(prior.matrix(z, z).diagonal() + np.einsum("nm,nm->m", g, shared))
        return np.asarray(np.maximum(np.concatenate(parts), 0), self._dtype)

    def __repr__(self) -> str:
        return f"KernelPredictor({self.model!r}, rows={len(self.data)}, t={self.time:g})"

    def _at(
        self, time: float, coefficients: Floats, moved: Floats, weights: Floats | None = None
    ) -> "KernelPredictor":
        shape = self.coefficients.shape
        changes = {"time": time, "coefficients": coefficients.reshape(shape), "weights": weights}
        return from_attributes(
            KernelPredictor, vars(self) | changes | {"_moved": moved.reshape(shape)}
        )

    def predict_unchecked(self, X: Floats) -> Floats:
        X = X.astype(float, copy=False)
        if self.weights is not None:
            return self._start(X) + feature_sums(self.template, X, self.weights)
        return self._start(X) + self._times(self._kernel.product(X, self._X), self.coefficients)

    def _start(self, X: Floats) -> Floats:
        if isinstance(self.model, Network):
            return self.template.predict_unchecked(X).reshape(len(X), -1)
        return np.zeros((len(X), self.coefficients.shape[1]))

    def residuals(self, moved: Floats) -> tuple[Floats, dict[str, float]]:
        """u and the scores on the training data, where f = f₀ + moved."""
        return self.data.residuals(self.template, self._first + moved)

    def scores_on(self, data: Dataset) -> dict[str, float]:
        f = self.predict_unchecked(self.template.checked_inputs("data", data.X))
        return data.residuals(self.template, f)[1]

    def _times(self, product: Product, rows: Floats) -> Floats:
        """A product with the kernel, for arrays with a column for each output."""
        return product(self._columns(rows)).reshape(-1, rows.shape[1])

    def _columns(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows) * self._kernel.coupled, -1)

    def _shaped(self, f: Floats) -> Floats:
        return (f[:, 0] if self.template.outputs is None else f).astype(self._dtype)

    def _linear_flow(self, end: float) -> LinearFlow:
        return LinearFlow(self._kernel, self._X, self.ridge, end, self.tol)

    @property
    def template(self) -> Network:
        return self._kernel.like

    @property
    def _dtype(self) -> np.dtype[np.floating]:
        return self.model.dtype if isinstance(self.model, Network) else self.data.X.dtype

    @cached_property
    def _X(self) -> Floats:
        return self.data.X.astype(float, copy=False)

    @cached_property
    def _first(self) -> Floats:
        return self._start(self._X)

    @cached_property
    def _first_residual(self) -> Floats:
        return self.data.residuals(self.template, self._first)[0]

    @cached_property
    def _kernel(self) -> Kernel:
        """In float64 always: late in a flow, the kernel's smallest eigenvalues decide."""
        model = self.model.in_float64() if isinstance(self.model, Network) else self.model
        return kernel_of(model, self.rates)
