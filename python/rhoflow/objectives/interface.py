"""The interfaces of an objective, which is a loss as a function of a network on fixed data.

A flow needs only `Forces`. The Hessian and the natural step need `Curvature`, and the mean-field
kernels V and U need `PairQuantities`. An `Objective` gives all three.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.blow_up import has_blown_up
from .._base.checks import Floats
from ..models.network import Network
from ..models.particles import Particles

Batch: TypeAlias = NDArray[np.intp] | None  # the numbers of some samples, or None for all
LinearMap: TypeAlias = Callable[[Floats], Floats]

_Particles = TypeVar("_Particles", bound=Particles, contravariant=True)


class Forces(ABC, Generic[_Particles]):
    """What moves particles, and what a flow judges its error by.

    Attributes:
        scale: The natural size of a prediction, to which a tolerance is relative.
        predictions_grow: Whether predictions grow without bound, as under the correlation loss.
    """

    scale = 1.0
    predictions_grow = False

    @abstractmethod
    def score(self, net: _Particles) -> dict[str, float]:
        """The loss L under the key "loss", and any other series of a record, such as "accuracy"."""

    @abstractmethod
    def flow_velocity(self, net: _Particles, blur: float) -> Floats:
        """The velocity that a flow follows, with the shape of `net.theta`.

        Args:
            net: The particles.
            blur: On a population, a kink makes w = 0 the tip of a cone, where a flow's steps would
                chatter. The result may round that tip off within this distance of it.
        """

    @abstractmethod
    def probe_predictions(self, net: _Particles) -> Floats:
        """Numbers whose root mean square change is about that of the predictions on the data."""


class Derivative(Enum):
    """Which terms of the velocity's derivative to take."""

    HESSIAN = auto()  # all of them
    GAUSS_NEWTON = auto()  # only those through the residual, which make the Fisher matrix


class Curvature(ABC):
    """The loss's second derivatives, as products with a direction."""

    @abstractmethod
    def velocity_change(self, net: Network, terms: Derivative) -> LinearMap:
        """The derivative of the velocity with respect to theta, frozen parts included.

        Args:
            net: Where to differentiate.
            terms: Which terms to keep.

        Returns:
            The function from a direction to the change in v, both with the shape of `net.theta`.
        """


class PairQuantities(ABC):
    """The expectations of units φᵢ = φ(x; θᵢ) from which V(θ) and U(θ, θ′) are made."""

    @abstractmethod
    def target_correlations(self, net: Network) -> Floats:
        """E[y φᵢ] for each particle and output, (N, c). Class labels count as one-hot rows."""

    @abstractmethod
    def unit_correlations(self, net: Network, other: Network) -> Floats:
        """E[φᵢ φ′ⱼ] for each particle i of `net` and each j of `other`, (N, M)."""


class Objective(Forces[Network], Curvature, PairQuantities):
    """The loss on given data, for networks of one activation, shape of particle and α.

    Attributes:
        samples: The number of samples that a batch can choose from; 0 for formulas.
    """

    samples = 0

    @abstractmethod
    def velocity(self, net: Network) -> Floats:
        """v(θᵢ) = −∇Ψ(θᵢ)/α for each particle, with the shape of `net.theta`.

        The columns of a are right even if a is frozen, since Ψ = −α a·v_a is found from them. Those
        of a frozen w or b may hold anything.
        """

    def flow_velocity(self, net: Network, blur: float) -> Floats:
        return self.velocity(net)

    def batch_velocity(self, net: Network, batch: Batch) -> Floats:
        """The velocity with E over these samples alone. Formulas have no samples, and ignore it."""
        return self.velocity(net)

    def velocity_at(self, net: Network, theta: Floats) -> Floats:
        """The velocity that a massless particle would have at each row of `theta`, (M, D)."""
        return self.velocity(net.with_massless(theta))[net.width :]

    def velocity_source(self, net: Network) -> _core.Data | _core.Formulas:
        """What the core's SGD takes its velocities from, for a run that starts at `net`."""

        def velocity(theta: Floats, batch: Batch) -> Floats:
            # A step may overflow. The stepper then wants NaN, and no warning.
            if has_blown_up(theta):
                return np.full(theta.shape, np.nan)
            with np.errstate(all="ignore"):
                return self.batch_velocity(net.moved_to(theta), batch)

        return _core.Formulas(velocity, self.samples)
