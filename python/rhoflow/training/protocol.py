"""How each step of SGD gets its velocity from its batch: reuse, dropout, noise and clipping."""

from typing import NamedTuple

from .. import _core
from .._base import checks as check
from ..data.losses import Targets
from ..objectives import Data
from .optimizers import check_share


class Protocol(NamedTuple):
    """The arguments of `sgd` with these names."""

    reuse: int = 1
    dropout: float = 0.0
    label_noise: float = 0.0
    weight_noise: float = 0.0
    clip: float | None = None

    def checked(self, data: Data) -> "Protocol":
        """The same as plain numbers, once they are known to make sense on these data."""
        # The defaults need no checks, which would be a thirtieth of a tiny call's time.
        if tuple(map(type, self)) == _DEFAULT_TYPES and self == _DEFAULT:
            return self
        protocol = Protocol(
            check.integer("reuse", self.reuse, most=2**31),
            check_share("dropout", self.dropout),
            check.non_negative("label_noise", self.label_noise),
            check.non_negative("weight_noise", self.weight_noise),
            None if self.clip is None else check.positive("clip", self.clip),
        )
        if protocol.label_noise and data.loss.targets is not Targets.NUMBERS:
            raise ValueError(
                f"label_noise is added to real targets, but under the {data.loss} loss these are "
                "classes; use the square loss, or corrupt the labels in the data"
            )
        return protocol

    def check_source(self, source: _core.Data | _core.Formulas) -> None:
        """Refuse noise unless the velocities come from the core, which is what adds it."""
        if not isinstance(source, _core.Formulas):
            return
        for name in ("dropout", "label_noise", "weight_noise"):
            if getattr(self, name):
                raise ValueError(
                    f"{name} cannot be used where Python works out the velocity, as it does for a "
                    "Unit; use an activation and a loss that run in the core"
                )

    def native(self, batch: int) -> _core.Protocol:
        return _core.Protocol(batch, *self)


_DEFAULT = Protocol()
_DEFAULT_TYPES = tuple(map(type, _DEFAULT))
