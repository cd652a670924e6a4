"""All that determines a run of SGD, apart from its step."""

from typing import NamedTuple

from .._base.schedules import TimeFunction
from ..models.network import Network
from ..objectives import Data
from .motion import Motion
from .optimizers import Adam, Momentum


class SgdSettings(NamedTuple):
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
        return self.temperature.constant != 0

    @property
    def gain(self) -> float:
        """How much further momentum carries each update, in the end."""
        return 1 / (1 - self.optimizer.beta) if isinstance(self.optimizer, Momentum) else 1.0
