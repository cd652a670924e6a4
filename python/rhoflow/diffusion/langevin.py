"""`simulate`, which moves particles by Langevin's equation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.native import MOST_PARTICLES
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .energy import Energy
from .particle_stepper import ParticleStepper
from .precision import check_rounding
from .walls import check_seams, walls_of


@dynamic("diffusion.simulate")
def simulate(
    energy: Energy,
    x0: ArrayLike,
    t: float,
    *,
    step: float,
    method: str = "euler",
    reflect: ArrayLike | None = None,
    periodic: ArrayLike | None = None,
    absorb: ArrayLike | None = None,
    seed: int | None = None,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Floats] | None = None,
    until: Callable[[Floats], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Floats]:
    """Move particles by dX = (force − ∇V − ∇W∗ρ) dt + √(2τ) dW, where ρ is their own law.

    It returns a `Run` whose states are arrays of particles, (n, d). The run records "energy", which
    is the mean of V + ½ W∗ρ, and each axis's "mean" and "variance".

    Args:
        energy: The potential V, the interaction W, the temperature τ and any force.
        x0: The particles at the start, (n, d). The work is in float32 if x0 is float32 and there is
            noise on every axis, and otherwise in float64.
        t: The end time. The last step is shortened to end there.
        step: The length of a step in time.
        method: "euler"; "leimkuhler-matthews", whose stationary law has an error of second order;
            "tamed", for steep potentials; or "mala", whose stationary law is exact.
        reflect: A box, [(low, high), ...], whose walls mirror particles. A side may be infinite.
        periodic: A box whose opposite walls are joined. An axis that is not periodic has
            (−inf, inf).
        absorb: A box whose walls stop particles. `run.stats["exit_times"]` then has the time at
            which each one left, or inf if it stayed in. `run["survival"]` is the share still in.
        seed: The seed of the noise. Two runs with the same seed and step have the same noise,
            particle by particle.
        record: A count of records, both ends included, or their times. They snap to steps.
        observe: {name: function of the particles}, each giving a number or an array at each record.
        until: A function of the particles. The run ends at the first record where it is true.
        keep: Whether to store the particles at each record, in `run.states`.
        progress: Whether to show a bar. By default long work does, in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.

    Raises:
        DivergenceError: The run blew up.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    if not isinstance(energy, Energy):
        raise TypeError(
            f"energy must be an Energy, not {type(energy).__name__}; for networks see rf.langevin"
        )
    x = check.matrix("x0", x0, "(particles, dim)")
    call.replace_arguments(x0=x)
    check.integer("the number of particles", len(x), most=MOST_PARTICLES)
    t, step = check.non_negative("t", t), check.positive("step", step)
    method = check.one_of("method", method, _core.Scheme.__members__)
    energy._check_dim("x0", x.shape[1], float(np.ptp(x[:1000])) or 1.0)
    if method == "mala":
        energy._require_reversible("method='mala'")
        if energy._interacts:
            raise ValueError("method='mala' tests each particle alone, so it takes no interaction")
    if absorb is not None and method not in ("euler", "tamed"):
        raise ValueError(
            f"absorb needs Brownian paths, from method 'euler' or 'tamed', not {method!r}"
        )
    walls = walls_of(x, reflect, periodic, absorb)
    check_seams(energy, x, walls)
    check_rounding(energy, x, t, step)
    stepper = ParticleStepper(energy, x, t, step, method, walls, call.settle_seed(seed))
    if stepper.has_user_potential:
        check.finite("the potential at x0", energy.potential(x))
    return drive(call, stepper, stepper.measure_snapshot, stepper.at(0.0), t)
