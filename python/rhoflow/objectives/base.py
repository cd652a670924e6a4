"""What the quantities and the dynamics need from a network's data."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.blow_up import has_blown_up
from .._base.checks import Floats
from ..models.network import Network

Rows = NDArray[np.intp] | None
Linear = Callable[[Floats], Floats]


class Objective:
    """A loss as a function of networks of one kind: one activation, shape and α."""

    scale = 1.0  # the natural size of a prediction
    rows = 0  # that a batch can choose from
    predictions_grow = False  # without bound, as they do under the correlation loss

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
        return self.velocity(net.with_massless(theta))[net.width :]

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

    def source(self, net: Network) -> _core.Data | _core.Formulas:
        """What the core's SGD takes its velocities from."""

        def velocity(theta: Floats, rows: Rows) -> Floats:
            # A step may overflow. The stepper then wants NaN, and no warning.
            if has_blown_up(theta):
                return np.full(theta.shape, np.nan)
            with np.errstate(all="ignore"):
                return self.step_velocity(net.moved_to(theta), rows, 0.0)

        return _core.Formulas(velocity, self.rows)
