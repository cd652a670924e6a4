"""How each part of a particle follows its velocity."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import _checks as check
from .. import _core
from ..network import Network
from ..parts import per_part


@dataclass(frozen=True)
class Motion:
    """dθ = rate (v − weight_decay θ) dt for each of a, w, b. A frozen or absent part has rate 0."""

    rates: tuple[float, ...]
    weight_decay: tuple[float, ...]
    sphere: bool

    @classmethod
    def of(cls, net: Network, options: Mapping[str, Any]) -> "Motion":
        """From a dynamic's arguments of these names."""
        return cls(
            net._rates(options.get("rates", 1.0)),
            per_part("weight_decay", options.get("weight_decay", 0.0), 0.0),
            check.flag("sphere", options.get("sphere", False)),
        )

    @property
    def pull(self) -> float:
        """The fastest rate at which weight decay shrinks a part."""
        return max(rate * decay for rate, decay in zip(self.rates, self.weight_decay, strict=True))

    @property
    def moves_inner_layer(self) -> bool:
        return any(self.rates[1:])

    def native(self) -> _core.Motion:
        return _core.Motion(self.rates, self.weight_decay, self.sphere)
