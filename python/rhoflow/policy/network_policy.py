"""A network as a policy, and the policy that training starts from."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from ..models.network import Network, checked_network
from .episodes import Episodes
from .spaces import ActionRange, ObservationLayout, flattened, layout_of

_WIDTH = 64  # of the default network
_TRIAL_STEPS = 1000  # random steps, from which the default network learns the observations' units


@stored_as("policy.Policy")
@dataclass(frozen=True, eq=False)
class Policy(Immutable):
    """A policy that a network computes, as `train` gives it.

    For `Discrete` actions it draws from softmax(net(x)). For a `Box` it draws centre + scales ·
    N(net(x), std² I). Call it on an observation of its environment, or on a flattened one, for the
    likeliest action. Pass a NumPy generator as well to draw an action.

    Attributes:
        net: The network, which takes flattened observations in the environment's own units.
        std: The standard deviation of the draws before scaling; None for `Discrete` actions.
        bounds: The least action and the greatest, to which actions are clipped.
        centre: The centre of a `Box` of actions.
        scales: The `Box`'s width for each number in an action, over the mean of those widths.
        layout: How an observation is flattened.
    """

    net: Network
    std: float | None
    bounds: NDArray[Any]
    centre: Floats | float = 0.0
    scales: Floats | float = 1.0
    layout: ObservationLayout | None = None

    def __call__(self, observation: Any, rng: np.random.Generator | None = None) -> Any:
        flat = flattened(observation, self.layout, self.net.dim)
        return self._choose(self.net.checked_inputs("observation", flat[None])[0], rng)[1]

    def _choose(self, observations: Floats, rng: np.random.Generator | None) -> tuple[Any, Any]:
        """Return a draw in the terms of the network's outputs, and the environment's action."""
        f = self.net.predict_unchecked(observations[None]).ravel()
        if self.std is None:
            choice = int((f + rng.gumbel(size=len(f)) if rng else f).argmax())
            return choice, int(self.bounds[0]) + choice
        draw = f + self.std * rng.normal(size=len(f)) if rng else f
        action = (self.centre + self.scales * draw).reshape(self.bounds.shape[1:])
        if self.bounds.dtype.kind != "f":
            action = np.floor(action + 0.5)
        return draw, np.clip(action, *self.bounds).astype(self.bounds.dtype)

    def _played(self, game: Any, steps: int, horizon: int, seed: list[int]) -> Episodes:
        """Play whole episodes with drawn actions, for at least `steps` steps."""
        rng = np.random.default_rng(seed)
        first = int(rng.integers(2**31))
        return Episodes.played(game, partial(self._choose, rng=rng), steps, horizon, first)

    def _log_probabilities(self, episodes: Episodes) -> tuple[Floats, Floats]:
        """Evaluate the policy on the steps of some episodes.

        Returns:
            The log-probability of each action taken, up to a constant, (n,). Then the law at each
            step, (n, c): every action's log-probability, or for a `Box` the Gaussian's mean.
        """
        f = self.net.predict_unchecked(episodes.observations).reshape(
            len(episodes.observations), -1
        )
        if self.std is None:
            logs = f - np.logaddexp.reduce(f, axis=1, keepdims=True)
            return logs[np.arange(len(f)), episodes.actions], logs
        squares = np.square((episodes.actions - f) / self.std).sum(axis=1)
        return -squares / 2 - f.shape[1] * math.log(self.std), f

    def _with_inputs_in(self, origin: Floats, unit: Floats) -> "Policy":
        """The same policy as a function of z, where the observation is origin + unit · z."""
        w, b = self.net.w, self.net.theta[:, -1]
        return replace(self, net=self.net.replace(w=w * unit, b=b + w @ origin))


def first_policy(game: Any, net: Network | None, samples: int, horizon: int, seed: int) -> Policy:
    """The policy that `train` starts from, with the caller's network if there is one.

    The default network is scaled to the environment's actions, and to the observations of some
    random episodes. The arguments are those of `train`.
    """
    from gymnasium.spaces import Box, Discrete, flatdim

    space, dim = game.action_space, flatdim(game.observation_space)
    if not isinstance(space, (Box, Discrete)):
        raise TypeError(f"env must have Discrete or Box actions, not {space}")
    outputs, given, layout = flatdim(space), net is not None, layout_of(game.observation_space)
    if net is None:
        net = Network.random(
            _WIDTH, dim, "tanh", outputs=outputs, bias=True, centered=True, seed=seed
        )
    if (checked_network("net", net).dim, net.outputs or 1) != (dim, outputs):
        raise ValueError(
            f"net must have dim={dim} and outputs={outputs}, not {net.dim} and {net.outputs}"
        )
    net = net.in_float64()
    if isinstance(space, Discrete):
        policy = Policy(net, None, space.start + np.array([0, outputs - 1]), layout=layout)
    else:
        centre, width, scales = ActionRange.of(space)
        policy = Policy(net, width / 4, np.array([space.low, space.high]), centre, scales, layout)
    if given:
        return policy

    # A centred network gives 0 whatever it sees, so these episodes do not depend on any units. An
    # input that never varied in them has no unit yet, and begins with no weight.
    blind = replace(policy, net=net.replace(w=0 * net.w, alpha=policy.std or 1.0))
    trial = blind._played(game, min(samples, _TRIAL_STEPS), horizon, [seed, 0])
    origin, unit = trial.observation_units()
    standard = replace(
        blind, net=blind.net.replace(w=net.w * (np.ptp(trial.observations, axis=0) > 0))
    )
    return standard._with_inputs_in(-origin / unit, 1 / unit)
