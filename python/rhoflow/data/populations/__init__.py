"""Populations: probability laws of (x, y), from which fresh samples can always be drawn."""

from .multi_index import MultiIndex
from .population import Population
from .sampler import Sampler
from .teacher import GaussianTeacher
from .two_gaussians import TwoGaussians

__all__ = ["GaussianTeacher", "MultiIndex", "Population", "Sampler", "TwoGaussians"]
