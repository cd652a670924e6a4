"""Objectives on a finite data set."""

import numpy as np

from .. import _core
from .._base.arrays import bands
from .._base.checks import Floats
from .._base.differences import derivative
from ..data.dataset import Dataset
from ..models.activations import Radial
from ..models.network import Network
from .gaussian.units import dots
from .interface import Batch, Derivative, LinearMap, Objective
from .jacobian import pull_back, push_forward


class DatasetObjective(Objective):
    """What is the same for all kinds of unit. `floor` is what label noise adds to L."""

    def __init__(self, net: Network, data: Dataset, name: str = "data", floor: float = 0.0) -> None:
        self.data, self.native, self.floor = data, data.native_for(net, name), floor
        self.scale, self.samples = data.target_scale or 1.0, len(data)
        self.predictions_grow = data.loss == "correlation"

    def target_correlations(self, net: Network) -> Floats:
        y = self.data.targets_for(net)
        if self.data.loss == "softmax":
            y = np.eye(net.outputs or 1)[y[:, 0].astype(int)]
        # With no mass, f = 0 and the square loss's residual is y.
        silent = net.moved_to(net.theta, np.zeros(net.width))
        pulled = type(self)(net, Dataset(self.data.X, y)).velocity(silent)
        return net.alpha * pulled[:, : net.outputs or 1]

    def unit_correlations(self, net: Network, other: Network) -> Floats:
        total = np.zeros((net.width, other.width), np.result_type(net.dtype, other.dtype))
        size = max(256, 2**21 // max(net.width, other.width))
        for rows in bands(self.samples, size):
            values = net.unit_values(self.data.X[rows])
            total += values.T @ (values if other is net else other.unit_values(self.data.X[rows]))
        total /= self.samples
        return total


class NativeObjective(DatasetObjective):
    """Ridge or radial units, through the tile kernel."""

    def score(self, net: Network) -> dict[str, float]:
        loss, accuracy = net.with_native_activation(
            lambda sigma: net.native.score(sigma, self.native)
        )
        return self.data.named_scores(loss + self.floor, accuracy)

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
        pulled = self.velocity(net)[:, a] / net.activation.scale**2

        # v_w has the term −(a·v_a) w / scale², in which the core has changed v_a alone.
        def radial_change(direction: Floats) -> Floats:
            total = change(direction)
            total[:, w] -= dots(direction[:, a], pulled) * net.w
            total[:, w] -= dots(net.theta[:, a], pulled) * direction[:, w]
            return total

        return radial_change

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(
            np.ascontiguousarray(self.data.X[:: max(1, self.samples // 256)])
        )

    def velocity_source(self, net: Network) -> _core.Data | _core.Formulas:
        return self.native


class UnitObjective(DatasetObjective):
    """A user's own unit, through NumPy; the residual still comes from the core."""

    def score(self, net: Network) -> dict[str, float]:
        scores = self.data.residuals(net, net.predict_unchecked(self.data.X))[1]
        return {**scores, "loss": scores["loss"] + self.floor}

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
        """Second derivatives, of the loss and of the unit, are differences of first ones."""
        exact, X = net.in_float64(), self.data.X
        f = exact.predict_unchecked(X).reshape(len(X), -1)
        u, size = self.data.residuals(net, f)[0], float(np.abs(exact.w).mean()) or 1.0
        # The square loss has the targets' unit, and the others bend over logits near 1.
        f_size = (
            (np.abs([f, u.reshape(f.shape)]).max() or 1.0) if self.data.loss == "square" else 1.0
        )

        def change(direction: Floats) -> Floats:
            direction = direction.astype(np.float64)
            df = push_forward(exact, X, direction)
            step = f_size / (np.abs(df).max() or 1)
            du = derivative(lambda h: self.data.residuals(net, f + h * df)[0], step)
            total = pull_back(exact, X, du)
            if terms is Derivative.HESSIAN:
                # The pull is linear in a, so only w limits the step. The two differ in unit.
                da, dw = (np.abs(direction[:, net.layout.columns[part]]).max() for part in "aw")
                step = size / 10 / dw if dw else (np.abs(exact.a).max() or 1) / (da or 1)
                total += derivative(
                    lambda h: pull_back(exact.moved_to(exact.theta + h * direction), X, u), step
                )
            return total.astype(net.dtype)

        return change
