"""How wide two-layer networks learn: SGD and the mean-field flow, on one model and one clock."""

from . import _core, datasets, plot
from .activations import PiecewiseLinear, Polynomial, activation
from .dataset import Dataset
from .dynamics.flow import gradient_flow
from .dynamics.optimizers import Adam, Momentum
from .dynamics.records import log_times
from .dynamics.sgd import sgd
from .network import Network
from .quantities import loss, velocity
from .run import DivergenceError, Run
from .runtime import build_info, threads
from .tables import read_table

__version__ = _core.version

__all__ = [
    "Adam",
    "Dataset",
    "DivergenceError",
    "Momentum",
    "Network",
    "PiecewiseLinear",
    "Polynomial",
    "Run",
    "activation",
    "build_info",
    "datasets",
    "gradient_flow",
    "log_times",
    "loss",
    "plot",
    "read_table",
    "sgd",
    "threads",
    "velocity",
]
