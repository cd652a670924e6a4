"""The settings that determine a run of SGD, apart from its step."""

from dataclasses import replace
from typing import NamedTuple

from .._base.schedules import TimeFunction
from ..models.network import Network
from ..objectives import Data
from .motion import Motion
from .protocol import Protocol
from .update_rule import UpdateRule


class SgdSettings(NamedTuple):
    """The checked arguments of `sgd` or `langevin`. `net` is the start, and `t` the end time."""

    net: Network
    data: Data
    t: float
    batch: int | None
    order: str
    seed: int
    motion: Motion
    optimizer: UpdateRule
    schedule: TimeFunction
    temperature: TimeFunction
    protocol: Protocol = Protocol()

    @property
    def noisy(self) -> bool:
        """Whether the temperature may be above 0 at some time."""
        return self.temperature.constant != 0

    @property
    def momentum_gain(self) -> float:
        """The factor by which momentum lengthens the steps under a steady velocity."""
        return self.optimizer._gain

    @property
    def feels_curvature(self) -> bool:
        """Whether the curvature limits the step, as it does unless all moves are normalised."""
        is_normalised = any(self.optimizer._entry_sizes(self.net))
        return not is_normalised or any(self.stiff_parts.motion.rates)

    @property
    def stiff_parts(self) -> "SgdSettings":
        """These settings, with the parts frozen whose normalised moves cannot be unstable."""
        rates = self.optimizer._stiff_rates(self.net, self.motion)
        return self._replace(motion=replace(self.motion, rates=rates))

    def stiffness(self, curvature: float) -> float:
        """A number s such that steps are stable while εξs < 2, at this curvature of the loss."""
        # Dropout multiplies each unit's mean square by 1/(1 − dropout).
        return self.optimizer._stiffness(curvature / (1 - self.protocol.dropout), self.motion)
