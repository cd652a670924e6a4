"""What the quantities and the dynamics need from a network's data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._checks import Floats
from ..network import Network

Rows = NDArray[np.intp] | None
Linear = Callable[[Floats], Floats]


class Objective:
    """A loss as a function of networks of one kind: one activation, shape and α."""

    scale = 1.0  # the natural size of a prediction
    rows = 0  # that a batch can choose from
    sliding = False  # whether particles slide along jumps in the velocity for most of a run

    def score(self, net: Network) -> dict[str, float]:
        """ "loss", and what else a record should hold."""
        raise NotImplementedError

    def velocity(self, net: Network) -> Floats:
        """That of a is right even if a is frozen, since Ψ = −α a·v_a."""
        raise NotImplementedError

    def step_velocity(self, net: Network, rows: Rows, blur: float) -> Floats:
        """What a stepper follows: the velocity on a batch of rows, if there are rows.

        On a population, a kink makes w = 0 the tip of a cone, where a flow's steps would chatter.
        This may round that tip off within the distance `blur`.
        """
        return self.velocity(net)

    def velocity_at(self, net: Network, theta: Floats) -> Floats:
        """At any points, as for massless particles there."""
        return self.velocity(net._with_massless(theta))[net.width :]

    def velocity_change(self, net: Network, *, whole: bool) -> Linear:
        """The derivative of the velocity along a direction in theta, frozen parts included.

        Unless it is `whole`, it is only what comes through the residual: the Fisher matrix's part.
        """
        raise NotImplementedError

    def features(self, net: Network) -> Floats:
        """Numbers whose root mean square change is that of the predictions."""
        raise NotImplementedError

    def label_pull(self, net: Network) -> Floats:
        """E[y φᵢ], (N, outputs)."""
        raise NotImplementedError

    def overlaps(self, net: Network, other: Network) -> Floats:
        """E[φᵢ φ′ⱼ], (N, M)."""
        raise NotImplementedError

    def source(self, net: Network, blur: float = 0.0) -> _core.Data | _core.Formulas:
        """What the core's steppers take their velocities from."""

        def velocity(theta: Floats, mass: Floats, rows: Rows) -> Floats:
            moved = net._moved_to(theta, mass)
            return _unless_overflowed(self.step_velocity, moved, theta.shape, rows, blur)

        def features(theta: Floats, mass: Floats) -> Floats:
            return _unless_overflowed(self.features, net._moved_to(theta, mass), (count,))

        count = self.features(net).size
        return _core.Formulas(velocity, features, count, self.rows)


def _unless_overflowed(formula: Any, net: Network, shape: tuple[int, ...], *more: Any) -> Floats:
    """A trial step may overflow. The stepper then wants NaN, and no warning."""
    if not np.abs(net.theta).max() < 1e18:
        return np.full(shape, np.nan)
    with np.errstate(all="ignore"):
        return np.asarray(formula(net, *more))
