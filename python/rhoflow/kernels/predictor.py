"""`KernelPredictor`, the state of the kernel limit at one time."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import Floats
from .._base.immutable import Immutable, from_attributes
from .._base.stored import stored_as
from ..data.dataset import Dataset
from ..models.infinite_network import Model
from ..models.network import Network
from .features import feature_sums
from .interface import Kernel, Product
from .linear_flow import LinearFlow
from .matrices import kernel_of


@stored_as("KernelPredictor")
class KernelPredictor(Immutable):
    """The function f(x) = f₀(x) + Σⱼ H(x, xⱼ) βⱼ, where the xⱼ are the training inputs.

    `kernel_flow` gives these as its states. Call one on inputs, as you would a network.

    Attributes:
        model: The start. f₀ is a `Network`'s own prediction, and 0 at infinite width.
        data: The training data.
        rates: The factors on the terms of a, w and b in H.
        ridge: The rate at which the flow draws f toward f₀.
        tol: The tolerance to which the flow is solved.
        coefficients: β, with a row for each training sample and a column for each output.
        weights: None, unless the flow was solved from the features φᵢ of a network whose only
            moving part is a. Then f(x) = f₀(x) + Σᵢ weightsᵢ φᵢ(x), with a row for each particle.
            Predictions use this sum, since the one over β can cancel to no digits at all.
        time: The time on the flow's own clock, which is ∫ξ dt under a schedule ξ.
    """

    model: Model
    data: Dataset
    rates: tuple[float, ...]
    ridge: float
    tol: float
    coefficients: Floats
    weights: Floats | None
    time: float
    _change: Floats  # f − f₀ = Hβ on the training inputs, from which records are scored

    def __init__(
        self, model: Model, data: Dataset, rates: tuple[float, ...], ridge: float, tol: float
    ) -> None:
        self._set(model=model, data=data, rates=rates, ridge=ridge, tol=tol, time=0.0)
        zeros = np.zeros((len(data), self.template.outputs or 1))
        self._set(coefficients=zeros, weights=None, _change=zeros)

    def __call__(self, X: ArrayLike) -> Floats:
        """The predictions for the rows of X: (n,), or (n, c) for c outputs."""
        return self._shaped(self.predict_unchecked(self.template.checked_inputs("X", X)))

    def variance(self, X: ArrayLike) -> Floats:
        """The variance of the prediction at each row of X, (n,), over starts f₀ ~ GP(0, nngp).

        It is the same for every output. It needs an `InfiniteNetwork` and the square loss.
        """
        if isinstance(self.model, Network):
            raise TypeError(
                "a finite network has one start; the variance is for an InfiniteNetwork"
            )
        if not self.data.loss.is_quadratic:
            raise ValueError(f"the variance needs the square loss, not the {self.data.loss} loss")
        if self.data.weights is not None:
            raise ValueError("the variance needs a data set without weights")
        Z, train = self.template.checked_inputs("X", X).astype(float), self._X
        prior, flow = kernel_of(self.model, None), self._linear_flow(self.time)
        count = flow.columns_at_once()
        covariance, parts = prior.repeated_product(train, train, len(Z)), []
        # f(z) − its mean = f₀(z) − g·f₀(training inputs), where g is β for the residual H(·, z).
        for z in np.split(Z, range(count, len(Z), count)):
            g = flow.final_coefficients(self._kernel.matrix(train, z))
            shared = covariance(g) - 2 * prior.matrix(train, z)
            parts.append(prior.matrix(z, z).diagonal() + np.einsum("nm,nm->m", g, shared))
        return np.asarray(np.maximum(np.concatenate(parts), 0), self._dtype)

    def __repr__(self) -> str:
        return f"KernelPredictor({self.model!r}, rows={len(self.data)}, t={self.time:g})"

    def _at(
        self, time: float, coefficients: Floats, change: Floats, weights: Floats | None = None
    ) -> "KernelPredictor":
        """The same flow's state at another time, with these β, Hβ and weights of the features."""
        shape = self.coefficients.shape
        changes = {"time": time, "coefficients": coefficients.reshape(shape), "weights": weights}
        return from_attributes(
            KernelPredictor, vars(self) | changes | {"_change": change.reshape(shape)}
        )

    def predict_unchecked(self, X: Floats) -> Floats:
        """The predictions in float64, always (n, c), for inputs that have been checked."""
        X = X.astype(float, copy=False)
        if self.weights is not None:
            return self._start_predictions(X) + feature_sums(self.template, X, self.weights)
        product = self._kernel.product(X, self._X)
        return self._start_predictions(X) + self._apply(product, self.coefficients)

    def _start_predictions(self, X: Floats) -> Floats:
        """f₀ on the inputs X, (n, c)."""
        if isinstance(self.model, Network):
            return self.template.predict_unchecked(X).reshape(len(X), -1)
        return np.zeros((len(X), self.coefficients.shape[1]))

    def residuals(self, change: Floats) -> tuple[Floats, dict[str, float]]:
        """The residual u, (n, c), and the scores on the training data, where f = f₀ + change."""
        return self.data.residuals(self.template, self._first_predictions + change)

    def scores_on(self, data: Dataset) -> dict[str, float]:
        """The loss on other data, under the key "loss", and any other scores such as accuracy."""
        f = self.predict_unchecked(self.template.checked_inputs("data", data.X))
        return data.residuals(self.template, f)[1]

    def _apply(self, product: Product, values: Floats) -> Floats:
        """Multiply `values`, which have a column for each output, by a matrix of the kernel."""
        return product(self._as_columns(values)).reshape(-1, values.shape[1])

    def _as_columns(self, values: Floats) -> Floats:
        """Reshape (n, c) values for the kernel: into one long column if it couples the outputs."""
        return values.reshape(len(values) * self._kernel.coupled_outputs, -1)

    def _shaped(self, f: Floats) -> Floats:
        """Predictions, (n, c), in the shape and the precision that the user expects."""
        return (f[:, 0] if self.template.outputs is None else f).astype(self._dtype)

    def _linear_flow(self, end: float) -> LinearFlow:
        return LinearFlow(self._kernel, self._X, self.ridge, end, self.tol)

    @property
    def template(self) -> Network:
        """A network with the model's input dimension, outputs and trainable parts."""
        return self._kernel.template

    @property
    def _dtype(self) -> np.dtype[np.floating]:
        return self.model.dtype if isinstance(self.model, Network) else self.data.X.dtype

    @cached_property
    def _X(self) -> Floats:
        return self.data.X.astype(float, copy=False)

    @cached_property
    def _first_predictions(self) -> Floats:
        """f₀ on the training inputs, (n, c)."""
        return self._start_predictions(self._X)

    @cached_property
    def _first_residual(self) -> Floats:
        return self.data.residuals(self.template, self._first_predictions)[0]

    @cached_property
    def _kernel(self) -> Kernel:
        """The tangent kernel, always in float64, since its least eigenvalues rule a late flow."""
        model = self.model.in_float64() if isinstance(self.model, Network) else self.model
        return kernel_of(model, self.rates)
