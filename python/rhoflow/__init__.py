"""How wide two-layer networks learn: SGD and each of its limits, on one model and one clock."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _core, datasets, diffusion, families, ica, plot, policy, reduced
from .activations import PiecewiseLinear, Polynomial, Radial, Unit, activation
from .bound import measure_bound
from .curvature import fisher, hessian, hessian_blocks, sharpness
from .dataset import Dataset
from .distances import sliced_wasserstein, wasserstein
from .dynamics.checkpoint import Checkpoint
from .dynamics.flow import gradient_flow
from .dynamics.kernel_flow import kernel_flow
from .dynamics.langevin import langevin
from .dynamics.mean_field import mean_field
from .dynamics.optimizers import Adam, Momentum
from .dynamics.records import log_times
from .dynamics.sgd import sgd
from .gaussian.hermite import hermite_coefficients
from .infinite import InfiniteNetwork
from .kernels.matrices import nngp, ntk, ntk_operator
from .kernels.observers import kernel_alignment, kernel_drift
from .kernels.predictor import KernelPredictor
from .kernels.spectrum import ntk_spectrum
from .natural.gradient import natural_gradient
from .natural.step import natural_step
from .network import Network
from .optimality import lowest_particle, optimality_gap
from .populations import GaussianTeacher, MultiIndex, Sampler, TwoGaussians
from .quantities import first_variation, interaction, loss, potential, velocity
from .ranks.exchange import RankError
from .run import DivergenceError, Run, ToleranceError, load, to_frame
from .runtime import build_info, threads
from .sweeps import sweep
from .tables import read_table

if TYPE_CHECKING:
    from . import estimators as estimators
else:

    def __getattr__(name: str) -> Any:
        """`rf.estimators` imports scikit-learn, so it waits until it is used."""
        if name != "estimators":
            raise AttributeError(f"module 'rhoflow' has no attribute {name!r}")
        return importlib.import_module(".estimators", __name__)


__version__ = _core.version

__all__ = [
    "Adam",
    "Checkpoint",
    "Dataset",
    "DivergenceError",
    "GaussianTeacher",
    "InfiniteNetwork",
    "KernelPredictor",
    "Momentum",
    "MultiIndex",
    "Network",
    "PiecewiseLinear",
    "Polynomial",
    "Radial",
    "RankError",
    "Run",
    "Sampler",
    "ToleranceError",
    "TwoGaussians",
    "Unit",
    "activation",
    "build_info",
    "datasets",
    "diffusion",
    "families",
    "first_variation",
    "fisher",
    "gradient_flow",
    "hermite_coefficients",
    "hessian",
    "hessian_blocks",
    "ica",
    "interaction",
    "kernel_alignment",
    "kernel_drift",
    "kernel_flow",
    "langevin",
    "load",
    "log_times",
    "loss",
    "lowest_particle",
    "mean_field",
    "measure_bound",
    "natural_gradient",
    "natural_step",
    "nngp",
    "ntk",
    "ntk_operator",
    "ntk_spectrum",
    "optimality_gap",
    "plot",
    "policy",
    "potential",
    "read_table",
    "reduced",
    "sgd",
    "sharpness",
    "sliced_wasserstein",
    "sweep",
    "threads",
    "to_frame",
    "velocity",
    "wasserstein",
]
