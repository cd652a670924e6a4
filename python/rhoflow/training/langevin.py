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
from ..runs.scores import Tests, measurements
from .default_step import round_down
from .entropy import conditional_entropy
from .motion import Motion
from .optimizers import checked_optimizer
from .sgd_halving import stepper_for
from .sgd_settings import SgdSettings
from .update_rule import UpdateRule

# Euler's steps widen the stationary law by about half the step times the rate of weight decay. The
# default step keeps that product below this, for an error of about 1%.
_STEP_TIMES_DECAY = 0.02


@dynamic("langevin")
def langevin(
    net: Network,
    data: Data,
    t: float,
    *,
    temperature: OfTime,
    step: float | None = None,
    optimizer: UpdateRule | None = None,
    seed: int | None = None,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = 21,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Tests | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Network]:
    """Run the Langevin dynamics dθ = ξ(v − λθ) dt + √(2τξ) dW up to time t.

    It takes Euler–Maruyama steps, with the velocity v from all the data. The arguments are those of
    `sgd`, and `data` may be a population that has exact formulas. With
    `optimizer=Kinetic(friction)` the dynamics are underdamped, and have the same stationary law.

    Returns:
        The run. Unless `sphere` is set, it also records "free_energy", which is F = L/α² + (λ/2)
            E‖θ‖² + τ ∫ ρ log ρ, and the "entropy" −∫ ρ log ρ. The entropy is estimated from the
            particles. It is −inf while they coincide, and NaN if their masses differ.

    Raises:
        DivergenceError: The run blew up.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    objective_of(net, data)  # refuses a population that has no formulas
    settings = SgdSettings(
        net=net,
        data=data,
        t=check.non_negative("t", t),
        batch=None,
        order="cyclic",
        seed=call.settle_seed(seed),
        motion=Motion.of(net, rates, weight_decay, sphere=sphere),
        optimizer=checked_optimizer("optimizer", optimizer),
        schedule=schedule_of(schedule),
        temperature=TimeFunction("temperature", temperature),
    )
    decay_rate = settings.motion.fastest_decay * settings.schedule.largest(settings.t)
    longest = math.inf
    if decay_rate > 0 and settings.optimizer._widens_stationary_law:
        longest = round_down(_STEP_TIMES_DECAY / decay_rate)
    scores = measurements(net, data, test)
    stepper = stepper_for("Langevin", call, settings, step, longest_default=longest)
    moving = net.layout.by_column(settings.motion.rates) > 0
    decay = net.layout.by_column(settings.motion.weight_decay) * moving

    def measure(state: Network, time: float) -> dict[str, float]:
        record_values = scores(state, time)
        if sphere or not np.isfinite(record_values["loss"]):
            return record_values
        tau = float(settings.temperature(np.array([time]))[0])
        squares = np.square(state.theta, dtype=float)
        penalty = float(np.einsum("i,ik,k->", state.mass, squares, decay)) / 2
        # The estimate treats the particles as a sample, which needs their masses to be equal.
        is_weighted = moving.any() and np.ptp(state.mass) > 0
        entropy = math.nan if is_weighted else conditional_entropy(state.theta, moving)
        entropy_term = tau * entropy if tau else 0.0  # the entropy may be −inf or NaN
        free_energy = record_values["loss"] / net.alpha**2 + penalty - entropy_term
        return {**record_values, "free_energy": free_energy, "entropy": entropy}

    return drive(call, stepper, measure, net, settings.t)
