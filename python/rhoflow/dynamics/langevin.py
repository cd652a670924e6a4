"""Mean-field Langevin dynamics: the flow with noise, which descends a free energy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..entropy import conditional_entropy
from ..network import Network
from ..objectives import Data, objective_of
from ..parts import PerPart
from ..run import Run
from ..saving.archive import PathLike
from ..schedules import OfTime
from .call import Call
from .driver import drive
from .records import Observers
from .scores import measurements
from .sgd_halving import stepper_for
from .sgd_settings import SgdSettings
from .step_size import default_step, round_down


def langevin(
    net: Network,
    data: Data,
    t: float,
    *,
    temperature: OfTime,
    step: float | None = None,
    seed: int | None = None,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = 21,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Data | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Network]:
    """Run dθ = ξ(v − λθ) dt + √(2τξ) dW by Euler–Maruyama, with v from all the data.

    The arguments are `sgd`'s, and `data` may be a population that has exact formulas. Unless w
    stays on a sphere, it also records "free_energy", F = L/α² + (λ/2) E‖θ‖² + τ ∫ ρ log ρ, and the
    "entropy" in it. That is an estimate from the particles, and is −inf while they coincide.

    Raises:
        DivergenceError: The run blew up.
    """
    call = Call("langevin", locals())
    objective_of(net, data)
    settings = SgdSettings.of(net, call, None, "cyclic")
    # Euler's steps widen the stationary law by about half the step times the weight decay.
    pull = settings.motion.pull * settings.schedule.largest(settings.t)
    if step is None and pull:
        step = min(default_step(settings), round_down(0.02 / pull))
    scores, stepper = measurements(net, data, test), stepper_for("Langevin", call, settings, step)
    moving = net._by_column(settings.motion.rates) > 0
    decay = net._by_column(settings.motion.weight_decay) * moving

    def measure(state: Network) -> dict[str, float]:
        row = scores(state)
        if sphere or not np.isfinite(row["loss"]):
            return row
        heat = float(settings.temperature(np.array([stepper.time_reached]))[0])
        squares = np.square(state.theta, dtype=float)
        penalty = float(np.einsum("i,ik,k->", state.mass, squares, decay)) / 2
        equal = not (moving.any() and np.ptp(state.mass))
        entropy = conditional_entropy(state.theta, moving) if equal else math.nan
        free = row["loss"] / net.alpha**2 + penalty - (heat and heat * entropy)
        return {**row, "free_energy": free, "entropy": entropy}

    return drive(call, stepper, measure, net, settings.t)
