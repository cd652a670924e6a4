"""All that determines a run of SGD, apart from its step."""

from typing import NamedTuple

from .. import _checks as check
from .. import _core
from ..network import Network
from ..objectives import Data
from ..schedules import TimeFunction, schedule_of
from .call import Call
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

    @classmethod
    def of(cls, net: Network, call: Call, batch: int | None, order: str) -> "SgdSettings":
        """With the rest from the call's arguments."""
        given, optimizer = call.arguments, call.arguments.get("optimizer")
        if optimizer is not None and not isinstance(optimizer, (Momentum, Adam)):
            raise TypeError(
                f"optimizer must be Momentum(...), Adam(...) or None, not {optimizer!r}"
            )
        return cls(
            net=net,
            data=given["data"],
            t=check.non_negative("t", given["t"]),
            batch=batch,
            order=check.one_of("order", order, _core.Order.__members__),
            seed=call.seed(),
            motion=Motion.of(net, given),
            optimizer=optimizer,
            schedule=schedule_of(given["schedule"]),
            temperature=TimeFunction("temperature", given["temperature"]),
        )

    @property
    def noisy(self) -> bool:
        return self.temperature.constant != 0

    @property
    def gain(self) -> float:
        """How much further momentum carries each update, in the end."""
        return 1 / (1 - self.optimizer.beta) if isinstance(self.optimizer, Momentum) else 1.0
