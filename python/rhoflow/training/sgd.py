"""The public function `sgd`: stochastic gradient descent, with any optimizer and noise."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.schedules import OfTime, TimeFunction, schedule_of
from ..data.dataset import Dataset
from ..models.layout import PerPart
from ..models.network import Network
from ..objectives import Data
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.fixed_steps import MOST_STEPS
from ..runs.options import DEFAULT_RECORDS, Observers, RunOptions
from ..runs.ranks.share import joined_across_ranks
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from ..runs.scores import Tests, measurements
from .motion import Motion
from .optimizers import checked_optimizer
from .protocol import Protocol
from .sgd_halving import stepper_for
from .sgd_settings import SgdSettings
from .update_rule import UpdateRule


@dynamic("sgd")
def sgd(
    net: Network,
    data: Data,
    t: float | None = None,
    *,
    steps: int | None = None,
    step: float | None = None,
    batch: int | None = 1,
    order: str = "random",
    temperature: OfTime = 0.0,
    optimizer: UpdateRule | None = None,
    clip: float | None = None,
    reuse: int = 1,
    dropout: float = 0.0,
    label_noise: float = 0.0,
    weight_noise: float = 0.0,
    seed: int | None = None,
    schedule: OfTime | None = None,
    weight_decay: PerPart = 0.0,
    rates: PerPart = 1.0,
    sphere: bool = False,
    record: int | ArrayLike = DEFAULT_RECORDS,
    observe: Observers[Network] | None = None,
    until: Callable[[Network], Any] | None = None,
    test: Tests | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    comm: Any = None,
) -> Run[Network]:
    """Train a network by stochastic gradient descent, up to time t or for some steps.

    Each step is θ ← θ + εξ(v − λθ) + √(2τεξ) N(0, I), where v is the velocity averaged over a batch
    of samples. The other symbols are those of the arguments below.

    Args:
        net: The network to start from. It is not changed.
        data: A data set, or a population, from which every sample is fresh.
        t: The end time. Each step advances time by ε; the last is shortened to end at t.
        steps: The number of steps, in place of t. `run.resume` then counts in steps too.
        step: The step ε. By default a stable step is worked out from the network and the data, and
            without `steps` is halved during the run if the weights grow until it would be unstable.
        batch: The number of samples in each step, or None for all of a data set.
        order: How samples are taken from a data set: "random" (with replacement), "shuffle" (in a
            new order for each epoch) or "cyclic" (in their given order).
        temperature: The temperature τ of the noise, a number or a function of t.
        optimizer: `Momentum`, `Adam`, `AdamW`, `Sign`, `Muon`, `SAM`, `Kinetic` or your own
            `Optimizer`, which is applied to v − λθ. None gives plain steps.
        clip: If v is longer than this, over all the weights that move, it is scaled to this length.
        reuse: The number of steps in a row that each batch serves for.
        dropout: The probability that a sample drops a unit, afresh at each step. The units that it
            keeps are scaled by 1/(1 − dropout). Records use the whole network.
        label_noise: The standard deviation of normal noise on the targets, afresh at each step.
        weight_noise: The same for noise on the point at which v − λθ is taken. The residual is
            still that of the network without the noise.
        seed: The seed of the samples and the noise. If none is given, one is drawn and is kept in
            `run.seed`.
        schedule: The factor ξ, a function of t that is read at the start of each step.
        weight_decay: λ, a number or one for each part, such as {"w": 0.1}.
        rates: A factor on ξ, a number or one for each part, such as {"a": 10.0}.
        sphere: Whether to keep each w at the length with which it began.
        record: The number of records, both ends included, or their times. Each is moved to the
            nearest end of a step.
        observe: {name: function of the network}, each giving a number or an array at each record.
        until: A function of the network. The run ends at the first record where it is true.
        test: Data on which to record "test_loss" as well; or {name: data}, for name + "_loss".
        keep: Whether to store the network at each record, in `run.states`.
        progress: Whether to show a bar. By default long work shows one in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. Repeating the call resumes from that file.
        comm: An mpi4py communicator. `net` is then this rank's particles of one network.

    Returns:
        The run, with its records and the trained network `run.final`.

    Raises:
        DivergenceError: The run blew up.
    """
    options = RunOptions(record, observe, until, keep, progress, checkpoint)
    with joined_across_ranks(net, comm) as (net, ranks):
        call = Call(options, end_name="t" if steps is None else "steps", ranks=ranks)
        measure = measurements(net, data, test)
        if (t is None) == (steps is None):
            raise TypeError(
                f"sgd needs one of the end time t and steps, but has t={t!r} and steps={steps!r}"
            )
        if steps is not None:
            steps = check.integer("steps", steps, least=0, most=MOST_STEPS)
        settings = SgdSettings(
            net=net,
            data=data,
            t=0.0 if t is None else check.non_negative("t", t),
            batch=_checked_batch(batch, data),
            order=check.one_of("order", order, _core.Order.__members__),
            seed=call.settle_seed(seed),
            motion=Motion.of(net, rates, weight_decay, sphere=sphere),
            optimizer=checked_optimizer("optimizer", optimizer),
            schedule=schedule_of(schedule),
            temperature=TimeFunction("temperature", temperature),
            protocol=Protocol(reuse, dropout, label_noise, weight_noise, clip).checked(data),
        )
        stepper = stepper_for("SGD", call, settings, step, steps=steps)
        return drive(call, stepper, measure, net, stepper.end)


def _checked_batch(batch: int | None, data: Data) -> int | None:
    if batch is None and not isinstance(data, Dataset):
        raise TypeError(
            "batch=None needs a data set, from .sample(n); on a population, see gradient_flow"
        )
    if batch is None:
        return None
    size = check.integer("batch", batch, most=2**31)
    if size == 1 and not data.loss.is_mean and len(data.probe_sample) > 1:
        raise ValueError(
            f"the {data.loss} loss compares the rows of a batch, so batch must be above 1; "
            "batch=None takes them all"
        )
    return size
