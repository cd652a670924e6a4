"""The kernel limit of an infinitely wide network as a scikit-learn regressor."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._base import checks as check
from ..._base.stored import stored_as
from ...data.dataset import Dataset
from ...kernels.kernel_flow import kernel_flow
from ...models.activations import ActivationLike
from ...models.infinite_network import InfiniteNetwork
from .scaling import FLOATS, Scaling, Summary


@stored_as("estimators.KernelLimitRegressor")
class KernelLimitRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The function that an infinitely wide network learns at α = ∞, as a regressor.

    The targets are standardised for the fit. The weights w move at the rate 1/d, as in the usual
    NTK parameterisation, so the kernel's values are near 1.

    Args:
        activation: As for `Network`.
        ridge: The strength of the penalty. At t = inf the fit is kernel ridge regression with the
            matrix H + n·ridge·I, where H is the tangent kernel of the n samples.
        t: The time at which training stops.
        b_std: The standard deviation of the biases, or None for a network without biases.
        scale: Whether to standardise the inputs.

    Attributes:
        predictor_: The `KernelPredictor`, which works on the scaled inputs and targets.
    """

    def __init__(
        self,
        activation: ActivationLike = "relu",
        *,
        ridge: float = 1e-3,
        t: float = math.inf,
        b_std: float | None = 1.0,
        scale: bool = True,
    ) -> None:
        self.activation = activation
        self.ridge = ridge
        self.t = t
        self.b_std = b_std
        self.scale = scale

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the inputs X, (n, d), to the targets y, (n,) or (n, c)."""
        inputs, targets = validate_data(self, X, y, dtype=FLOATS, multi_output=True, y_numeric=True)
        self.scaling_ = Scaling.of_inputs(
            Summary.of(inputs, None), scale=check.flag("scale", self.scale)
        )
        self.target_scaling_ = Scaling.of_targets(Summary.of(targets, None))
        data = Dataset(self.scaling_.applied(inputs), self.target_scaling_.applied(targets))
        model = InfiniteNetwork(data.dim, self.activation, b_std=self.b_std, outputs=data.outputs)
        run = kernel_flow(
            model, data, self.t, ridge=self.ridge, rates={"w": 1 / data.dim}, record=2
        )
        self.predictor_ = run.final
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The mean prediction over the network's random initial weights, in the units of y.

        With `return_std`, the result is a pair: that mean, and the standard deviation about it.
        """
        check_is_fitted(self)
        inputs = self.scaling_.applied(validate_data(self, X, dtype=FLOATS, reset=False))
        mean = self.target_scaling_.undone(self.predictor_(inputs))
        if not return_std:
            return mean
        spread = np.multiply.outer(
            np.sqrt(self.predictor_.variance(inputs)), self.target_scaling_.unit
        )
        return mean, spread.reshape(mean.shape)
