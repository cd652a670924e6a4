"""Objectives on a finite data set."""

import numpy as np

from .. import _core
from .._checks import Floats
from ..activations import Unit
from ..dataset import LOSSES, Dataset
from ..network import Network
from .base import Objective, Rows


class NativeObjective(Objective):
    """Ridge or radial units, through the tile kernel. `floor` is what label noise adds to L."""

    sliding = True

    def __init__(self, net: Network, data: Dataset, name: str = "data", floor: float = 0.0) -> None:
        self.data, self.native, self.floor = data, data._native(net, name), floor
        self.scale, self.rows = data._target_scale or 1.0, len(data)

    def score(self, net: Network) -> dict[str, float]:
        return self._row(*net._apply(lambda sigma: net._cloud.score(sigma, self.native)))

    def velocity(self, net: Network, rows: Rows = None) -> Floats:
        inner = "w" in net.trainable or "b" in net.trainable
        return net._apply(lambda sigma: net._cloud.velocity(sigma, self.native, inner))

    def features(self, net: Network) -> Floats:
        return net._predict(np.ascontiguousarray(self.data.X[:: max(1, self.rows // 256)]))

    def source(self, net: Network) -> _core.Data | _core.Formulas:
        return self.native

    def label_pull(self, net: Network) -> Floats:
        y = self.data._targets(net)
        if self.data.loss == "softmax":
            y = np.eye(net.outputs or 1)[y[:, 0].astype(int)]
        # With no mass, f = 0 and the square loss's residual is y.
        silent = net._moved_to(net.theta, np.zeros(net.width))
        pulled = type(self)(net, Dataset(self.data.X, y)).velocity(silent)
        return net.alpha * pulled[:, : net.outputs or 1]

    def overlaps(self, net: Network, other: Network) -> Floats:
        total = np.zeros((net.width, other.width), np.result_type(net.dtype, other.dtype))
        size = max(256, 2**21 // max(net.width, other.width))
        for first in range(0, self.rows, size):
            values = net._unit_values(self.data.X[first : first + size])
            total += values.T @ (
                values if other is net else other._unit_values(self.data.X[first : first + size])
            )
        total /= self.rows
        return total

    def _row(self, loss: float, accuracy: float) -> dict[str, float]:
        if self.data.classes is None:
            return {"loss": loss + self.floor}
        return {"loss": loss + self.floor, "accuracy": accuracy}


class UnitObjective(NativeObjective):
    """A user's own unit, through NumPy; the residual still comes from the core."""

    source = Objective.source

    def score(self, net: Network) -> dict[str, float]:
        return self._row(*self._residuals(net, slice(None))[1:])

    def velocity(self, net: Network, rows: Rows = None) -> Floats:
        unit, chosen = net.activation, slice(None) if rows is None else rows
        assert isinstance(unit, Unit)
        X, u, a = self.data.X[chosen], self._residuals(net, chosen)[0], net.a.reshape(net.width, -1)
        outer, inner = np.zeros(a.shape), np.zeros(net.w.shape)
        for tile in unit._tiles(len(X), net.w):
            outer += np.einsum("ni,nc->ic", unit._values(X[tile], net.w), u[tile])
            if "w" in net.trainable:
                pulled = np.einsum("nc,ic->ni", u[tile], a)
                inner += np.einsum("ni,nip->ip", pulled, unit._gradients(X[tile], net.w))
        return (np.hstack([outer, inner]) / (net.alpha * len(X))).astype(net.dtype)

    def _residuals(self, net: Network, rows: Rows | slice) -> tuple[Floats, float, float]:
        X, y = self.data.X[rows], self.data._targets(net)[rows]
        f = net._predict(X).reshape(len(X), -1).astype(float)
        return _core.Data(f, y, LOSSES[self.data.loss]).residuals(f.shape[1])
