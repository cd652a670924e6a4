"""Diffusions that descend a free energy, with three solvers that check each other.

An `Energy` says what is descended. `simulate` follows Langevin particles, `fokker_planck` follows
their density on a `Grid`, and `jko` takes proximal steps in the Wasserstein distance. The other
functions find equilibria, and measure how fast they are approached.
"""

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
