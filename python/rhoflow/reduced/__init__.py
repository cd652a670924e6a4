"""Mean-field dynamics reduced by symmetry, at a cost that does not depend on the dimension."""

from .overlaps import Overlaps, saad_solla
from .radii import two_gaussians
from .state import Reduced
from .subspace import multi_index

__all__ = ["Overlaps", "Reduced", "multi_index", "saad_solla", "two_gaussians"]
