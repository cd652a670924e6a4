"""How each part of a particle follows its velocity."""

from dataclasses import dataclass

from .. import _core
from .._base import checks as check
from ..models.layout import PerPart, per_part
from ..models.particles import Particles


@dataclass(frozen=True)
class Motion:
    """The equation dθ = rate·(v − weight_decay·θ) dt, with its own numbers for each part.

    Attributes:
        rates: The rates of a, w and b. A frozen or absent part has the rate 0.
        weight_decay: The λ of a, w and b.
        sphere: Whether each w keeps the length with which it began.
    """

    rates: tuple[float, ...]
    weight_decay: tuple[float, ...]
    sphere: bool

    @classmethod
    def of(
        cls,
        net: Particles,
        rates: PerPart = 1.0,
        weight_decay: PerPart = 0.0,
        *,
        sphere: bool = False,
    ) -> "Motion":
        """Check a dynamic's arguments of these names."""
        return cls(
            net.layout.rates(rates),
            per_part("weight_decay", weight_decay, 0.0),
            check.flag("sphere", sphere),
        )

    @property
    def fastest_decay(self) -> float:
        """The fastest rate at which weight decay shrinks a part."""
        return max(rate * decay for rate, decay in zip(self.rates, self.weight_decay, strict=True))

    @property
    def moves_inner_layer(self) -> bool:
        """Whether w or b moves."""
        return any(self.rates[1:])

    def native(self) -> _core.Motion:
        return _core.Motion(self.rates, self.weight_decay, self.sphere)
