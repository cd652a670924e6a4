"""Mean-field Langevin dynamics: the flow with noise, which descends a free energy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.schedules import OfTime, TimeFunction, schedule_of
from ..models.layout import PerPart
from ..models.network import Network
from ..objectives import Data, objective_of
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.options import Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..runs.scores import measurements
from .default_step import round_down
from .entropy import conditional_entropy
from .motion import Motion
from .sgd_halving import stepper_for
from .sgd_settings import SgdSettings


@dynamic("langevin")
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
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    objective_of(net, data)
    settings = SgdSettings(
        net=net,
        data=data,
        t=check.non_negative("t", t),
        batch=None,
        order="cyclic",
        seed=call.settle_seed(seed),
        motion=Motion.of(net, rates, weight_decay, sphere=sphere),
        optimizer=None,
        schedule=schedule_of(schedule),
        temperature=TimeFunction("temperature", temperature),
    )
    # Euler's steps widen the stationary law by about half the step times the weight decay.
    decay_rate = settings.motion.fastest_decay * settings.schedule.largest(settings.t)
    longest = round_down(0.02 / decay_rate) if decay_rate > 0 else math.inf
    scores = measurements(net, data, test)
    stepper = stepper_for("Langevin", call, settings, step, longest_default=longest)
    moving = net.layout.by_column(settings.motion.rates) > 0
    decay = net.layout.by_column(settings.motion.weight_decay) * moving

    def measure(state: Network, time: float) -> dict[str, float]:
        row = scores(state, time)
        if sphere or not np.isfinite(row["loss"]):
            return row
        heat = float(settings.temperature(np.array([time]))[0])
        squares = np.square(state.theta, dtype=float)
        penalty = float(np.einsum("i,ik,k->", state.mass, squares, decay)) / 2
        equal = not (moving.any() and np.ptp(state.mass))
        entropy = conditional_entropy(state.theta, moving) if equal else math.nan
        free = row["loss"] / net.alpha**2 + penalty - (heat and heat * entropy)
        return {**row, "free_energy": free, "entropy": entropy}

    return drive(call, stepper, measure, net, settings.t)
