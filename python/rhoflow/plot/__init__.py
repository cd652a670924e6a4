"""Figures. Each function draws on `ax`, or on a new figure, and returns what it drew on."""

from .clouds import animate, histogram, particles, paths
from .curves import compare, overlay
from .densities import density
from .networks import decision_regions, fit
from .overview import summary
from .phases import heat_map
from .style import panels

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
