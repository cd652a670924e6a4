"""Figures. Each function draws on `ax`, or on a new figure, and returns what it drew on."""

from .curves import compare
from .networks import decision_regions, fit, particles
from .summary import summary

__all__ = ["compare", "decision_regions", "fit", "particles", "summary"]
