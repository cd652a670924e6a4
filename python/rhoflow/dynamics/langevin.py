"""Mean-field Langevin dynamics: the flow with noise, which descends a free energy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from ..entropy import entropy_estimate
from ..network import Network
from ..objectives import Data, objective_of
from ..parts import PerPart
from ..run import Run
from ..saving.archive import PathLike
from ..schedules import OfTime, TimeFunction
from .call import Call
from .driver import drive
from .networks import Motion, measurements
from .records import Observers
from .sgd import stepper_for
from .sgd_settings import SgdSettings
from .step_size import default_step, round_down

_MOST_KINDS = 16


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
    settings = SgdSettings(
        net=net,
        data=data,
        t=check.non_negative("t", t),
        batch=None,
        order="cyclic",
        seed=call.seed(),
        motion=Motion.of(net, rates, weight_decay, sphere=sphere),
        optimizer=None,
        schedule=TimeFunction("schedule", 1.0 if schedule is None else schedule),
        temperature=TimeFunction("temperature", temperature),
    )
    # Euler's steps widen the stationary law by about half the step times the weight decay.
    pull = max(
        np.multiply(settings.motion.rates, settings.motion.weight_decay)
    ) * settings.schedule.largest(settings.t)
    if step is None and pull:
        step = min(default_step(settings), round_down(0.02 / pull))
    scores, stepper = measurements(net, data, test), stepper_for("Langevin", call, settings, step)
    moving = net._by_column(settings.motion.rates) > 0
    decay = net._by_column(settings.motion.weight_decay) * moving

    def measure(state: Network) -> dict[str, float]:
        row = scores(state)
        if sphere or not np.isfinite(row["loss"]):
            return row
        heat = float(settings.temperature(np.array([stepper._time(stepper.reached)]))[0])
        penalty = (
            float(np.einsum("i,ik,k->", state.mass, np.square(state.theta, dtype=float), decay)) / 2
        )
        entropy = _entropy(state, moving)
        free = row["loss"] / net.alpha**2 + penalty - (heat and heat * entropy)
        return {**row, "free_energy": free, "entropy": entropy}

    return drive(call, stepper, measure, net, settings.t)


def _entropy(net: Network, moving: Any) -> float:
    """Of the numbers that move, given those that do not."""
    if not moving.any():
        return 0.0
    theta = net.theta
    if np.ptp(net.mass):
        return float("nan")
    fixed = theta[:, ~moving & (np.ptp(theta, axis=0) > 0)]
    kinds = (
        np.unique(fixed, axis=0, return_inverse=True)[1] if fixed.size else np.zeros(net.width, int)
    )
    if kinds.max() < _MOST_KINDS:
        groups = [theta[kinds == kind][:, moving] for kind in range(kinds.max() + 1)]
        return sum(len(group) * entropy_estimate(group)[0] for group in groups) / net.width
    return entropy_estimate(np.hstack([fixed, theta[:, moving]]))[0] - entropy_estimate(fixed)[0]
