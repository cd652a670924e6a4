"""Figures of runs, networks, densities and sweeps, drawn with Matplotlib.

A function that takes `ax` draws on those axes, or by default on a new figure. It returns the axes,
unless it says otherwise.
"""

from ..runs.run import PLOT_RUNS
from .clouds import animate, particles, paths
from .curves import compare, overlay
from .densities import density
from .heat_maps import heat_map
from .histograms import histogram
from .networks import decision_regions, fit
from .overview import summary
from .style import panels

# Runs lie in a lower layer and cannot import this package, so they are handed their plotter.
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
