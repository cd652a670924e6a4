"""What the steppers of densities share."""

from typing import Any

from .._checks import Floats
from ..dynamics.stepper import Stepper
from .fields import Field


class GridStepper(Stepper[Floats]):
    def __init__(self, field: Field, density: Floats) -> None:
        self.field, self.density, self.shown = field, density, 0.0

    def measure(self, density: Floats) -> dict[str, Any]:
        """For the state that was last asked for."""
        return self.field.measure(density, self.shown)

    def advice(self) -> str:
        return "The energy overflows on this grid; scale it."
