"""How wide two-layer networks learn: SGD and each of its limits, on one model and one clock."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from ._base import job as _job

# OpenMP counts the job's cores as the core loads it, and so does BLAS as NumPy loads it.
with _job.thread_unbound():
    from . import _core

from . import datasets, diffusion, families, ica, plot, policy, reduced
from . import interop as interop  # it fills the hooks of `Network.to_torch` and the like
from ._base.stored import registry as _registry
from ._base.stored.released_pickles import ReleasedModules as _ReleasedModules
from ._base.threads import build_info, threads
from .analysis.bound import measure_bound
from .analysis.curvature import fisher, hessian, hessian_blocks, sharpness
from .analysis.distances import sliced_wasserstein, wasserstein
from .analysis.optimality import lowest_particle, optimality_gap
from .analysis.quantities import first_variation, interaction, loss, potential, velocity
from .data.dataset import Dataset
from .data.losses import Huber, Loss
from .data.populations import GaussianTeacher, MultiIndex, Sampler, TwoGaussians
from .data.tables import read_table
from .kernels.kernel_flow import kernel_flow
from .kernels.matrices import nngp, ntk, ntk_operator
from .kernels.observers import kernel_alignment, kernel_drift
from .kernels.predictor import KernelPredictor
from .kernels.spectrum import ntk_spectrum
from .models.activations import PiecewiseLinear, Polynomial, Radial, Unit, activation
from .models.infinite_network import InfiniteNetwork
from .models.network import Network
from .natural.gradient import natural_gradient
from .natural.step import natural_step
from .objectives.gaussian.hermite import hermite_coefficients
from .runs.checkpoint import Checkpoint
from .runs.phases import join
from .runs.ranks.exchange import RankError
from .runs.records import log_times
from .runs.run import DivergenceError, Run, ToleranceError, load, to_frame
from .sweeps import sweep
from .training.gradient_flow import gradient_flow
from .training.langevin import langevin
from .training.mean_field import mean_field
from .training.muon import Muon
from .training.optimizers import Adam, AdamW, Kinetic, Momentum, Sign
from .training.own_optimizer import Optimizer
from .training.sam import SAM
from .training.sgd import sgd

if TYPE_CHECKING:
    from . import estimators as estimators
else:

    def __getattr__(name: str) -> Any:
        """`rf.estimators` imports scikit-learn, so it waits until it is used."""
        if name != "estimators":
            raise AttributeError(f"module 'rhoflow' has no attribute {name!r}")
        return importlib.import_module(".estimators", __name__)


# Pickles refer to these two names, and those of release 0.2.0 to modules that have gone.
_revive, _stored_functions = _registry.revive, _registry.FUNCTIONS
sys.meta_path.append(_ReleasedModules())

__version__ = _core.version

__all__ = [
    "SAM",
    "Adam",
    "AdamW",
    "Checkpoint",
    "Dataset",
    "DivergenceError",
    "GaussianTeacher",
    "Huber",
    "InfiniteNetwork",
    "KernelPredictor",
    "Kinetic",
    "Loss",
    "Momentum",
    "MultiIndex",
    "Muon",
    "Network",
    "Optimizer",
    "PiecewiseLinear",
    "Polynomial",
    "Radial",
    "RankError",
    "Run",
    "Sampler",
    "Sign",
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
    "join",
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

_registry.pickle_functions_by_public_name(sys.modules[__name__])
