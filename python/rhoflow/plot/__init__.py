"""Figures. Each function draws on `ax`, or on a new figure, and returns what it drew on."""

from ..runs.run import PLOT_RUNS
from .clouds import animate, histogram, particles, paths
from .curves import compare, overlay
from .densities import density
from .networks import decision_regions, fit
from .overview import summary
from .phases import heat_map
from .style import panels

PLOT_RUNS.function = compare

__all__ = [
    "animate",
    "compare",
    "decision_regions",
    "density",
    "fit",
    "heat_map",
    "histogram",
    "overlay",
    "panels",
    "particles",
    "paths",
    "summary",
]
