"""Langevin particles."""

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
from .precision import check_rounding
from .walkers import Walkers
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

    It records "energy" (the mean of V + ½ W∗ρ), and each axis's "mean" and "variance".

    Args:
        energy: V, W, τ and any force.
        x0: The start, (n, d). Work is in float32 if this is, and there is noise on every axis.
        t: The end time. The last step is shortened to end there.
        step: The step.
        method: "euler"; "leimkuhler-matthews", whose stationary law has an error of second order;
            "tamed", for steep potentials; or "mala", whose stationary law is exact.
        reflect: A box, [(low, high), ...], whose walls mirror particles. A side may be infinite.
        periodic: A box that wraps round, with (−inf, inf) for each axis that does not.
        absorb: A box whose walls stop particles. `run.stats["exit_times"]` then has each one's
            time, or inf if it stayed in, and `run["survival"]` the share that is left.
        seed: For the noise. Two runs with one seed and step share it, particle by particle.
        record: A count of records, both ends included, or their times. They snap to steps.
        observe: {name: function of the particles}, each giving a number or an array at each record.
        until: A function of the particles. The run ends at the first record where it is true.
        keep: Store the particles at each record, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.

    Raises:
        DivergenceError: The run blew up.
    """
    call = Call(RunOptions(record, observe, until, keep, progress, checkpoint))
    if type(energy) is not Energy:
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
    walkers = Walkers(energy, x, t, step, method, walls, call.settle_seed(seed))
    if walkers.in_python or any(term.form == "compiled" for term in walkers.groups[0]):
        check.finite("the potential at x0", energy.potential(x))
    return drive(call, walkers, walkers.measure, walkers.at(0.0), t)
