"""The settings that determine a run of SGD, apart from its step."""

from typing import NamedTuple

from .._base.schedules import TimeFunction
from ..models.network import Network
from ..objectives import Data
from .motion import Motion
from .optimizers import Adam, Momentum


class SgdSettings(NamedTuple):
    """The checked arguments of `sgd` or `langevin`. `net` is the start, and `t` the end time."""

    net: Network
    data: Data
    t: float
    batch: int | None
    order: str
    seed: int
    motion: Motion
    optimizer: Momentum | Adam | None
    schedule: TimeFunction
    temperature: TimeFunction

    @property
    def noisy(self) -> bool:
        """Whether the temperature may be above 0 at some time."""
        return self.temperature.constant != 0

    @property
    def momentum_gain(self) -> float:
        """The factor 1/(1 − β) by which momentum lengthens the steps under a steady velocity."""
        return 1 / (1 - self.optimizer.beta) if isinstance(self.optimizer, Momentum) else 1.0
