"""One energy, and three solvers that check each other: particles, a grid, and JKO steps."""

from .approach import relaxation
from .builtin import Cosine, DoubleWell, Gaussian, GaussianMixture, Polynomial, Quadratic, Radial
from .certificate import duality_gap
from .densities import fokker_planck
from .diagnostics import entropy, free_energy, kl_divergence
from .energy import Energy
from .equilibrium import stationary
from .functions import Force, Function
from .gap import spectral_gap
from .grid import Grid
from .langevin import simulate
from .network_energy import NetworkEnergy
from .proximal import jko
from .transport import interpolate, wasserstein

__all__ = [
    "Cosine",
    "DoubleWell",
    "Energy",
    "Force",
    "Function",
    "Gaussian",
    "GaussianMixture",
    "Grid",
    "NetworkEnergy",
    "Polynomial",
    "Quadratic",
    "Radial",
    "duality_gap",
    "entropy",
    "fokker_planck",
    "free_energy",
    "interpolate",
    "jko",
    "kl_divergence",
    "relaxation",
    "simulate",
    "spectral_gap",
    "stationary",
    "wasserstein",
]
