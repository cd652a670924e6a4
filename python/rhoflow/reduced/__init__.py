"""Mean-field dynamics reduced by symmetry, at a cost that does not depend on the dimension."""

from .multi_index import multi_index
from .saad_solla import Overlaps, saad_solla
from .state import Reduced
from .two_gaussians import two_gaussians

__all__ = ["Overlaps", "Reduced", "multi_index", "saad_solla", "two_gaussians"]
