"""Natural policy gradient from sampled episodes, with each step limited in KL."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _checks as check
from .._checks import Floats
from .._immutable import Immutable
from ..dataset import Dataset
from ..dynamics.call import Call
from ..dynamics.driver import drive
from ..dynamics.iterations import Iterations
from ..dynamics.records import Observers
from ..natural.problem import Problem, check_network, kernel_scale
from ..natural.solvers import Solver
from ..network import Network, checked_network
from ..run import Run
from ..runtime import one_blas_thread
from ..saving.archive import PathLike
from .episodes import Episodes, opened


@dataclass(frozen=True, eq=False)
class Policy(Immutable):
    """Actions by softmax(net(x)); or with a `std`, from N(net(x), std² I), clipped to `bounds`.

    Call it on a flat observation for its likeliest action, or with a generator for a random one.
    """

    net: Network
    std: float | None
    bounds: NDArray[Any]  # the least action and the greatest

    def __call__(self, observation: ArrayLike, rng: np.random.Generator | None = None) -> Any:
        return self._choose(
            self.net._inputs("observation", np.reshape(observation, (1, -1)))[0], rng
        )[1]

    def _choose(self, seen: Floats, rng: np.random.Generator | None) -> tuple[Any, Any]:
        f = self.net._predict(seen[None]).ravel()
        if self.std is None:
            choice = int((f + rng.gumbel(size=len(f)) if rng else f).argmax())
            return choice, int(self.bounds[0]) + choice
        draw = f + self.std * rng.normal(size=len(f)) if rng else f
        return draw, np.clip(draw.reshape(self.bounds.shape[1:]), *self.bounds).astype(
            self.bounds.dtype
        )

    def _log_chances(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """Of the actions taken, up to a constant; and the outputs."""
        f = self.net._predict(episodes.seen).reshape(len(episodes.seen), -1)
        if self.std is None:
            logs = f - np.logaddexp.reduce(f, axis=1, keepdims=True)
            return logs[np.arange(len(f)), episodes.actions], logs
        squares = np.square((episodes.actions - f) / self.std).sum(axis=1)
        return -squares / 2 - f.shape[1] * math.log(self.std), f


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
    """Improve a policy on a Gymnasium environment.

    Each iteration records its "return", its "kl", and the "samples" that it played.

    Args:
        env: An environment or its name, with `Discrete` or `Box` actions.
        iterations: How many natural steps to take.
        net: The first policy's network, with an output for each action or each number in one. By
            default 64 tanh units, centred.
        kl: The most that a step may change the policy, in mean KL over the states seen.
        samples: The least steps of the environment for each iteration.
        discount: For the advantages. The return that is recorded has none.
        trace: λ, of generalised advantage estimation.
        horizon: Episodes are cut at this length.
        seed: For the network, the actions and the environment.
        observe: {name: function of the policy}, each giving a number or an array at each iteration.
        until: A function of the policy. The run ends at the first iteration where it is true.
        keep: Store the policy at each iteration, in `run.states`.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
        checkpoint: A file to save to as the run goes. The same call again goes on from it.
    """
    call = Call("policy.train", locals(), "iterations")
    iterations = check.integer("iterations", iterations, 0, 10**6)
    kl = check.positive("kl", kl)
    seed = call.seed()
    samples, horizon = check.integer("samples", samples, 2), check.integer("horizon", horizon)
    for name, value in (("discount", discount), ("trace", trace)):
        if not check.non_negative(name, value) <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {value}")
    # BLAS rounds differently on other threads, and sampled actions would blow that up to order 1.
    with opened(env) as game, one_blas_thread():

        @lru_cache(1)
        def play(policy: Policy, count: int) -> Episodes:
            """The episodes that score a policy are the ones that then improve it."""
            rng = np.random.default_rng([seed, count])
            first = int(rng.integers(2**31))
            return Episodes.played(game, partial(policy._choose, rng=rng), samples, horizon, first)

        def measure(policy: Policy) -> dict[str, float]:
            played = play(policy, stepper.count)
            return {
                "return": played.mean_return(),
                "kl": stepper.memory or 0.0,
                "samples": len(played.seen),
            }

        def step(policy: Policy, _: Any, count: int) -> tuple[Policy, float]:
            played = play(policy, count)
            return _improved(policy, played, played.fitted_advantages(discount, trace), kl)

        start = _first_policy(game, net, seed)
        stepper = Iterations("natural policy gradient", step, start, iterations, {"seed": seed})
        return drive(call, stepper, measure, start, float(iterations), np.arange(iterations + 1))


def _first_policy(game: Any, net: Network | None, seed: int) -> Policy:
    from gymnasium.spaces import Box, Discrete, flatdim

    space, dim = game.action_space, flatdim(game.observation_space)
    if not isinstance(space, (Box, Discrete)):
        raise TypeError(f"env must have Discrete or Box actions, not {space}")
    outputs = flatdim(space)
    if net is None:
        net = Network.random(64, dim, "tanh", outputs=outputs, bias=True, centered=True, seed=seed)
    if (checked_network("net", net).dim, net.outputs or 1) != (dim, outputs):
        raise ValueError(
            f"net must have dim={dim} and outputs={outputs}, not {net.dim} and {net.outputs}"
        )
    if isinstance(space, Discrete):
        return Policy(net._in_float64(), None, space.start + np.array([0, outputs - 1]))
    span = float((space.high.astype(float) - space.low).mean())
    return Policy(
        net._in_float64(), span / 4 if span < 1e6 else 1.0, np.array([space.low, space.high])
    )


def _improved(
    policy: Policy, episodes: Episodes, advantages: Floats, most_kl: float
) -> tuple[Policy, float]:
    """The natural step, shortened until it gains and keeps the limit on KL."""
    net, std, (logs, f) = policy.net, policy.std, policy._log_chances(episodes)
    advantages = (advantages - advantages.mean())[:, None]
    if std is None:
        data = Dataset(
            episodes.seen, episodes.actions, loss="softmax", classes=np.arange(f.shape[1])
        )
        scores, widening, variance = np.eye(f.shape[1])[episodes.actions] - np.exp(f), 0.0, 1.0
    else:
        # The Fisher matrix is the square loss's over std², and 2 for each number in log std.
        data = Dataset(episodes.seen, episodes.actions)
        scores = episodes.actions - f
        variance = std**2
        widening = float((advantages * (np.square(scores) / variance - 1)).mean()) / 2
    check_network(net, data)
    problem = Problem(net, data, advantages * scores)
    x = Solver("exact", 1e-3).system(problem).solve(1e-4 * kernel_scale(net, data))
    curvature = (
        net.alpha**2 * float((x * problem.product(x)).sum()) / variance
        + 2 * f.shape[1] * widening**2
    )

    length = math.sqrt(2 * most_kl / curvature) if curvature > 0 else 0.0
    for _ in range(12 * bool(length)):
        moved = net._moved_to(net.theta + length * problem.unpacked(x))
        trial = replace(policy, net=moved, std=std and std * math.exp(length * widening))
        new_logs, new_f = trial._log_chances(episodes)
        if trial.std is None:
            kl = (np.exp(f) * (f - new_f)).sum(axis=1).mean()
        else:
            ratio = variance / trial.std**2
            terms = np.square(new_f - f) / trial.std**2 + ratio - 1 - math.log(ratio)
            kl = terms.sum(axis=1).mean() / 2
        if kl <= most_kl and (np.exp(new_logs - logs) * advantages[:, 0]).mean() > 0:
            return trial, float(kl)
        length *= 0.8
    return policy, 0.0
