"""Objectives on a data set, where each expectation is a mean over the samples."""

import numpy as np

from .. import _core
from .._base.arrays import bands
from .._base.checks import Floats
from .._base.differences import derivative
from ..data.dataset import Dataset
from ..models.activations import Radial, Unit
from ..models.network import Network
from .gaussian.units import dots
from .interface import Batch, Derivative, LinearMap, Objective
from .jacobian import pull_back, push_forward

# Units' values are held for a band of samples at a time. It has about this many entries, to bound
# the memory, and at least this many samples, to keep the matrix product efficient.
_BAND_ENTRIES, _LEAST_BAND_SAMPLES = 2**21, 256
_PROBE_SAMPLES = 256  # about this many stand for the data set in `probe_predictions`


def dataset_objective(
    net: Network, data: Dataset, name: str, noise_floor: float = 0.0
) -> Objective:
    """The objective for this network's kind of unit. The arguments are `DatasetObjective`'s."""
    kind = UnitObjective if isinstance(net.activation, Unit) else NativeObjective
    return kind(net, data, name, noise_floor)


class DatasetObjective(Objective):
    """What the objectives on a data set share, whatever their kind of unit.

    Args:
        net: A network that the data must fit.
        data: The data set.
        name: What error messages call `data`.
        noise_floor: A constant to add to the loss, for label noise that the targets leave out.
    """

    def __init__(
        self, net: Network, data: Dataset, name: str = "data", noise_floor: float = 0.0
    ) -> None:
        self.data, self.native, self.noise_floor = data, data.native_for(net, name), noise_floor
        self.scale, self.samples = data.target_scale or 1.0, len(data)
        self.predictions_grow = data.loss == "correlation"

    def target_correlations(self, net: Network) -> Floats:
        y = self.data.targets_for(net)
        if self.data.loss == "softmax":
            y = np.eye(net.outputs or 1)[y[:, 0].astype(int)]
        # With no mass, f = 0 and the square loss's residual is y. So a's velocity is E[y φᵢ]/α.
        massless = net.moved_to(net.theta, np.zeros(net.width))
        velocity = type(self)(net, Dataset(self.data.X, y)).velocity(massless)
        return net.alpha * velocity[:, : net.outputs or 1]

    def unit_correlations(self, net: Network, other: Network) -> Floats:
        total = np.zeros((net.width, other.width), np.result_type(net.dtype, other.dtype))
        size = max(_LEAST_BAND_SAMPLES, _BAND_ENTRIES // max(net.width, other.width))
        for band in bands(self.samples, size):
            values = net.unit_values(self.data.X[band])
            total += values.T @ (values if other is net else other.unit_values(self.data.X[band]))
        total /= self.samples
        return total


class NativeObjective(DatasetObjective):
    """The objective for ridge and radial units, which the core's tile kernel evaluates."""

    def score(self, net: Network) -> dict[str, float]:
        loss, accuracy = net.with_native_activation(
            lambda sigma: net.native.score(sigma, self.native)
        )
        return self.data.named_scores(loss + self.noise_floor, accuracy)

    def velocity(self, net: Network) -> Floats:
        inner = "w" in net.trainable or "b" in net.trainable
        return net.with_native_activation(
            lambda sigma: net.native.velocity(sigma, self.native, inner)
        )

    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        is_hessian = terms is Derivative.HESSIAN

        def change(direction: Floats) -> Floats:
            return net.with_native_activation(
                lambda f: net.native.velocity_change(f, self.native, direction, is_hessian)
            )

        if not (is_hessian and isinstance(net.activation, Radial)):
            return change
        a, w = net.layout.columns["a"], net.layout.columns["w"]
        scaled_a_velocity = self.velocity(net)[:, a] / net.activation.scale**2

        # For a radial unit, v_w has the term −(a·v_a) w / scale². The core differentiates only the
        # factor v_a in it, so the derivatives of the factors a and w are added here.
        def radial_change(direction: Floats) -> Floats:
            total = change(direction)
            total[:, w] -= dots(direction[:, a], scaled_a_velocity) * net.w
            total[:, w] -= dots(net.theta[:, a], scaled_a_velocity) * direction[:, w]
            return total

        return radial_change

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(
            np.ascontiguousarray(self.data.X[:: max(1, self.samples // _PROBE_SAMPLES)])
        )

    def velocity_source(self, net: Network) -> _core.Data | _core.Formulas:
        return self.native


class UnitObjective(DatasetObjective):
    """The objective for a user's `Unit`, which NumPy evaluates. The core gives the residual."""

    def score(self, net: Network) -> dict[str, float]:
        scores = self.data.residuals(net, net.predict_unchecked(self.data.X))[1]
        return {**scores, "loss": scores["loss"] + self.noise_floor}

    def velocity(self, net: Network) -> Floats:
        return self.batch_velocity(net, None)

    def batch_velocity(self, net: Network, batch: Batch) -> Floats:
        chosen = slice(None) if batch is None else batch
        X = self.data.X[chosen]
        u = self.data.residuals(net, net.predict_unchecked(X), chosen)[0]
        return pull_back(net, X, u, inner="w" in net.trainable)

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(self.data.X)

    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        """Second derivatives, of the loss and of the unit, are finite differences of first ones."""
        exact, X = net.in_float64(), self.data.X
        f = exact.predict_unchecked(X).reshape(len(X), -1)
        u, w_size = self.data.residuals(net, f)[0], float(np.abs(exact.w).mean()) or 1.0
        # The length in f that sets the step of the differences. Under the square loss it has the
        # targets' scale, and the other losses bend over logits of about 1.
        f_size = 1.0
        if self.data.loss == "square":
            f_size = np.abs([f, u.reshape(f.shape)]).max() or 1.0

        def change(direction: Floats) -> Floats:
            direction = direction.astype(np.float64)
            df = push_forward(exact, X, direction)
            step = f_size / (np.abs(df).max() or 1)
            du = derivative(lambda h: self.data.residuals(net, f + h * df)[0], step)
            total = pull_back(exact, X, du)
            if terms is Derivative.HESSIAN:
                # This term is the change of Jᵀu at a fixed u. It is linear in a, so only w limits
                # the step. The sizes of a and w are not comparable, so each is measured by its own.
                da, dw = (np.abs(direction[:, net.layout.columns[part]]).max() for part in "aw")
                step = w_size / 10 / dw if dw else (np.abs(exact.a).max() or 1) / (da or 1)
                total += derivative(
                    lambda h: pull_back(exact.moved_to(exact.theta + h * direction), X, u), step
                )
            return total.astype(net.dtype)

        return change
