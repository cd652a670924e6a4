"""The dynamic `train`: natural policy gradient from sampled episodes, within a trust region."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.threads import one_blas_thread
from ..models.network import Network
from ..runs.call import Call
from ..runs.driver import drive
from ..runs.dynamic import dynamic
from ..runs.iterations import Iterations
from ..runs.options import Observers, RunOptions
from ..runs.run import Run
from ..runs.saving.archive import PathLike
from .episodes import Episodes, opened_environment
from .network_policy import Policy, first_policy
from .trust_region import improved_policy


@dynamic("policy.train")
def train(
    env: Any,
    iterations: int = 50,
    *,
    net: Network | None = None,
    kl: float = 0.02,
    samples: int = 4000,
    discount: float = 0.99,
    trace: float = 0.95,
    horizon: int = 1000,
    seed: int | None = None,
    observe: Observers[Policy] | None = None,
    until: Callable[[Policy], Any] | None = None,
    keep: bool = False,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> Run[Policy]:
    """Train a policy on a Gymnasium environment by natural policy gradient, and return the run.

    Each iteration plays some episodes and takes one natural step. The run's states are `Policy`
    objects. For each it records the mean "return" of its episodes, its "kl" divergence from the
    policy before it, and the number of steps that it played as "samples".

    Args:
        env: An environment or its name, with `Discrete` or `Box` actions.
        iterations: How many natural steps to take.
        net: The first policy's network, with an output for each action or each number in one. By
            default 64 tanh units, centred, and scaled to the observations and the actions.
        kl: The most that a step may change the policy, in mean KL over the states seen.
        samples: The least number of the environment's steps to play in each iteration.
        discount: The discount in the advantages. The return that is recorded has none.
        trace: The λ of generalised advantage estimation, from 0 to 1.
        horizon: Episodes are cut at this length.
        seed: The seed for the network, the actions and the environment.
        observe: {name: function of the policy}, each giving a number or an array at each iteration.
        until: A function of the policy. The run ends at the first iteration where it is true.
        keep: Store the policy at each iteration, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
    """
    iterations = check.integer("iterations", iterations, 0, 10**6)
    options = RunOptions(np.arange(iterations + 1), observe, until, keep, progress, checkpoint)
    call = Call(options, end_name="iterations")
    kl = check.positive("kl", kl)
    seed = call.settle_seed(seed)
    samples, horizon = check.integer("samples", samples, 2), check.integer("horizon", horizon)
    for name, value in (("discount", discount), ("trace", trace)):
        if not check.non_negative(name, value) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {value}")
    # BLAS rounds differently on other threads, and sampled actions would blow that up to order 1.
    with opened_environment(env) as game, one_blas_thread():

        @lru_cache(1)
        def play(policy: Policy, count: int) -> Episodes:
            """The episodes that score a policy are the ones that then improve it."""
            return policy._played(game, samples, horizon, [seed, count])

        def measure(policy: Policy, time: float) -> dict[str, float]:
            played = play(policy, round(time))
            return {
                "return": played.mean_return(),
                "kl": stepper.memory or 0.0,
                "samples": len(played.observations),
            }

        def step(policy: Policy, _: Any, count: int) -> tuple[Policy, float]:
            played = play(policy, count)
            return improved_policy(policy, played, played.fitted_advantages(discount, trace), kl)

        start = first_policy(game, net, samples, horizon, seed)
        stepper = Iterations("natural policy gradient", step, start, iterations, {"seed": seed})
        return drive(call, stepper, measure, start, float(iterations))
