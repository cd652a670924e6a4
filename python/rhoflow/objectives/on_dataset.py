"""Objectives on a data set, where each expectation is a mean over the samples."""

import numpy as np

from .. import _core
from .._base.arrays import bands
from .._base.checks import Floats
from .._base.differences import derivative
from .._base.immutable import changed
from ..data.dataset import Dataset
from ..data.losses import CORRELATION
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
    """The objective for this unit and this loss, from `DatasetObjective`'s arguments."""
    is_native = data.runs_in_core and not isinstance(net.activation, Unit)
    kind = NativeObjective if is_native else StagedObjective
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
        self.data, self.noise_floor = data, noise_floor
        self._match(net, name)
        self.scale, self.samples = data.target_scale or 1.0, len(data)
        self.predictions_grow = not data.loss.is_bounded_below

    def _match(self, net: Network, name: str) -> None:
        """Check that the data fit the network, and keep what the subclass needs of them."""
        self.data.targets_for(net, name)

    def target_correlations(self, net: Network) -> Floats:
        y = self.data.targets_for(net)
        if self.data.loss.takes_classes:
            y = np.eye(net.outputs or 1)[y[:, 0].astype(int)]
        # With no mass, f = 0 and the square loss's residual is y. So a's velocity is E[y φᵢ]/α.
        massless = net.moved_to(net.theta, np.zeros(net.width))
        squares = Dataset(self.data.X, y, weights=self.data.weights)
        velocity = dataset_objective(net, squares, "data").velocity(massless)
        return net.alpha * velocity[:, : net.outputs or 1]

    def unit_correlations(self, net: Network, other: Network) -> Floats:
        total = np.zeros((net.width, other.width), np.result_type(net.dtype, other.dtype))
        size = max(_LEAST_BAND_SAMPLES, _BAND_ENTRIES // max(net.width, other.width))
        for band in bands(self.samples, size):
            values = net.unit_values(self.data.X[band])
            others = values if other is net else other.unit_values(self.data.X[band])
            if self.data.relative_weights is not None:
                others = others * self.data.relative_weights[band, None]
            total += values.T @ others
        total /= self.samples
        return total


class NativeObjective(DatasetObjective):
    """The objective for ridge and radial units, which the core's tile kernel evaluates."""

    def _match(self, net: Network, name: str) -> None:
        self.native = self.data.native_for(net, name)

    def score(self, net: Network) -> dict[str, float]:
        loss, accuracy = net.with_native_activation(
            lambda sigma: net.native.score(sigma, self.native)
        )
        return self.data.named_scores(loss + self.noise_floor, accuracy)

    def velocity(self, net: Network) -> Floats:
        inner = _trains_inner_layer(net)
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


class StagedObjective(DatasetObjective):
    """The objective for a unit or a loss that the core does not run.

    It finds the predictions, the residuals and their pull-back by a call each.
    """

    def score(self, net: Network) -> dict[str, float]:
        scores = self.data.residuals(net, net.predict_unchecked(self.data.X))[1]
        return {**scores, "loss": scores["loss"] + self.noise_floor}

    def velocity(self, net: Network) -> Floats:
        return self.batch_velocity(net, None)

    def batch_velocity(self, net: Network, batch: Batch) -> Floats:
        chosen = slice(None) if batch is None else batch
        X = self.data.X[chosen]
        u = self.data.residuals(net, net.predict_unchecked(X), chosen)[0]
        return pull_back(net, X, u, inner=_trains_inner_layer(net))

    def probe_predictions(self, net: Network) -> Floats:
        return net.predict_unchecked(self.data.X)

    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        """The change in the residuals is found by finite differences."""
        exact, X = net.in_float64(), self.data.X
        f = exact.predict_unchecked(X).reshape(len(X), -1)
        u = self.data.residuals(net, f)[0]
        f_size = self.data.loss.length or max(np.abs(f).max(), self.scale)
        unit_change = self._change_at_fixed_residuals(exact, u)

        def change(direction: Floats) -> Floats:
            direction = direction.astype(np.float64)
            df = push_forward(exact, X, direction)
            step = f_size / (np.abs(df).max() or 1)
            du = derivative(lambda h: self.data.residuals(net, f + h * df)[0], step)
            total = pull_back(exact, X, du)
            if terms is Derivative.HESSIAN:
                total += unit_change(direction)
            return total.astype(net.dtype)

        return change

    def _change_at_fixed_residuals(self, net: Network, u: Floats) -> LinearMap:
        """The derivative of the pull-back Jᵀu with respect to theta, with u held fixed."""
        if not isinstance(net.activation, Unit):
            # The residuals of the correlation loss are its targets.
            fixed = changed(self.data, y=u, loss=CORRELATION, weights=None)
            return NativeObjective(net, fixed).velocity_change(net, Derivative.HESSIAN)
        w_size = float(np.abs(net.w).mean()) or 1.0

        def change(direction: Floats) -> Floats:
            # The term is linear in a, so only w limits the step of the differences. The sizes of a
            # and w are not comparable, so each is measured by its own.
            da, dw = (np.abs(direction[:, net.layout.columns[part]]).max() for part in "aw")
            step = w_size / 10 / dw if dw else (np.abs(net.a).max() or 1) / (da or 1)
            return derivative(
                lambda h: pull_back(net.moved_to(net.theta + h * direction), self.data.X, u), step
            )

        return change


def _trains_inner_layer(net: Network) -> bool:
    """Whether w or b is trainable, so that a velocity needs their columns."""
    return "w" in net.trainable or "b" in net.trainable
