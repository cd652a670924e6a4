"""Figures. Each function draws on `ax`, or on a new figure, and returns what it drew on."""

from .clouds import animate, histogram, particles, paths
from .curves import compare
from .networks import decision_regions, fit
from .summary import summary

__all__ = [
    "animate",
    "compare",
    "decision_regions",
    "fit",
    "histogram",
    "particles",
    "paths",
    "summary",
]
