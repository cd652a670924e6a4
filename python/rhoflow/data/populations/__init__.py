"""Laws of (x, y): data without end."""

from .base import Population
from .multi_index import MultiIndex
from .sampler import Sampler
from .teacher import GaussianTeacher
from .two_gaussians import TwoGaussians

__all__ = ["GaussianTeacher", "MultiIndex", "Population", "Sampler", "TwoGaussians"]
