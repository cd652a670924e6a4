"""Objectives: the loss of a network on given data, with its velocity and its curvature.

`interface` says what an objective does, and `selection` chooses one for a network and its data.
`on_dataset` averages over samples. `on_gaussians` uses the exact formulas in `gaussian`, and
`on_hypercube` sums over all the corners of a hypercube.
"""

from .data_checks import Data, checked_data, dataset_for
from .gaussian.links import link_of
from .gaussian.units import NoExactRoute
from .interface import Derivative, Forces, Objective
from .on_hypercube import corners
from .selection import objective_of

__all__ = [
    "Data",
    "Derivative",
    "Forces",
    "NoExactRoute",
    "Objective",
    "checked_data",
    "corners",
    "dataset_for",
    "link_of",
    "objective_of",
]
