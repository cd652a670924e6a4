"""What the steppers of densities share."""

from .._base.checks import Floats
from ..runs.stepper import Stepper


class GridStepper(Stepper[Floats]):
    """A stepper whose states are densities on a grid."""

    def advice(self) -> str:
        return "The energy overflows on this grid; scale it."
