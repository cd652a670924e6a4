"""Episodes in a Gymnasium environment, and the advantages of their actions."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import mean_and_std
from .._base.checks import Floats
from ..models.network import Network

# The value function is linear in this many random features, and is refitted this many times.
_FEATURES, _FITS = 128, 4
_VALUE_RIDGE = 1e-5  # for each step, in the least squares of that fit
# Threads that were given one environment take turns at it. Each turn begins with a seeded reset.
_LOCKS: dict[int, threading.RLock] = {}


@contextlib.contextmanager
def opened_environment(env: Any) -> Iterator[Any]:
    """Yield the caller's environment, or make one from its name and close that afterwards."""
    try:
        import gymnasium
    except ImportError:
        raise ImportError("environments need Gymnasium: pip install gymnasium") from None
    if not isinstance(env, (str, gymnasium.Env)):
        raise TypeError(
            f"env must be a Gymnasium environment or its name, not {type(env).__name__}"
        )
    try:
        game = gymnasium.make(env) if isinstance(env, str) else env
    except gymnasium.error.Error as error:
        raise ValueError(f"env {env!r} cannot be made: {error}") from None
    with contextlib.closing(game) if game is not env else contextlib.nullcontext():
        yield game


class Episodes(NamedTuple):
    """Whole episodes, one after another, in arrays with a row for each of their n steps.

    Attributes:
        observations: The flattened observation before the step, (n, d).
        actions: The policy's draw: the action's index, or its numbers before scaling and clipping.
        rewards: The step's reward.
        next_observations: The flattened observation after the step.
        ended: Whether the episode reached a terminal state at this step.
        cut: Whether a time limit stopped the episode here, which would otherwise have gone on.
    """

    observations: Floats
    actions: NDArray[Any]
    rewards: Floats
    next_observations: Floats
    ended: NDArray[np.bool_]
    cut: NDArray[np.bool_]

    @classmethod
    def played(
        cls,
        game: Any,
        choose: Callable[[Floats], tuple[Any, Any]],
        steps: int,
        horizon: int,
        seed: int,
    ) -> "Episodes":
        """Play whole episodes until they hold at least `steps` steps.

        Args:
            game: The environment.
            choose: The function from a flattened observation to a pair: the draw to keep in
                `actions`, and the action to give to the environment.
            steps: The least number of steps.
            horizon: The length at which an episode is cut.
            seed: The seed of the environment's first reset.
        """
        from gymnasium.spaces import Box, flatten

        space, rows = game.observation_space, list[tuple[Any, ...]]()
        flat = (
            np.ravel if isinstance(space, Box) else lambda observation: flatten(space, observation)
        )

        def play_one(reset_seed: int | None) -> None:
            current = np.array(flat(game.reset(seed=reset_seed)[0]), float)
            for count in range(1, horizon + 1):
                draw, action = choose(current)
                observation, reward, ended, cut, _ = game.step(action)
                before, current = current, np.array(flat(observation), float)
                is_cut = bool(cut or count == horizon)
                rows.append((before, draw, float(reward), current, bool(ended), is_cut))
                if ended or cut:
                    break

        with _LOCKS.setdefault(id(game.unwrapped), threading.RLock()):
            while len(rows) < steps:
                play_one(None if rows else seed)
        episodes = cls(*map(np.array, zip(*rows, strict=True)))
        numbers = episodes.observations, episodes.next_observations, episodes.rewards
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("the environment gave an observation or a reward that is not finite")
        return episodes

    def mean_return(self) -> float:
        """The mean over the episodes of their total reward, with no discount."""
        return float(self.rewards.sum() / (self.ended | self.cut).sum())

    def observation_units(self) -> tuple[Floats, Floats]:
        """An origin and a unit for each input, which standardise the observations.

        The unit is at least a sixth of the range, so that a rarely changing input does not become
        huge.
        """
        mean, std = mean_and_std(self.observations)
        return mean, np.maximum(std, np.ptp(self.observations, axis=0) / 6)

    def advantages(
        self, values: Floats, next_values: Floats, discount: float, trace: float
    ) -> Floats:
        """The generalised advantage estimate for each step, (n,).

        After an episode's end there is no more value, but after a cut there is.

        Args:
            values: The estimated value of each of `observations`.
            next_values: The estimated value of each of `next_observations`.
            discount: The factor on a reward for each step that it lies ahead.
            trace: λ. With 0 the estimate looks one step ahead, and with 1 to the episode's end.
        """
        errors = (self.rewards + discount * next_values * ~self.ended - values).tolist()
        carries = (discount * trace * ~(self.ended | self.cut)).tolist()
        for k in range(len(errors) - 2, -1, -1):
            errors[k] += carries[k] * errors[k + 1]
        return np.array(errors)

    def fitted_advantages(self, discount: float, trace: float) -> Floats:
        """The advantages, (n,), against a value function that is fitted to these episodes.

        That function is linear in fixed random features. The return of a cut episode includes the
        value itself, so the fit is repeated.
        """
        origin, unit = self.observation_units()
        units = Network.random(_FEATURES, len(origin), "tanh", bias=True, seed=0)
        features, next_features = (
            np.c_[units.unit_values((x - origin) / unit), np.ones(len(x))]
            for x in (self.observations, self.next_observations)
        )
        inverse = np.linalg.inv(
            features.T @ features + _VALUE_RIDGE * len(features) * np.eye(_FEATURES + 1)
        )
        played, weights = self._without_constant_reward(), np.zeros(_FEATURES + 1)
        for _ in range(_FITS):
            weights += inverse @ (
                played.advantages(features @ weights, next_features @ weights, discount, 1.0)
                @ features
            )
        return played.advantages(features @ weights, next_features @ weights, discount, trace)

    def _without_constant_reward(self) -> "Episodes":
        """These episodes with their mean reward removed, if no action changes when one ends.

        A constant reward then favours no action, and only hides the rest of the reward.
        """
        lengths = np.diff(np.flatnonzero(self.ended | self.cut), prepend=-1)
        all_end_alike = self.ended.sum() == len(lengths) > 1 and np.ptp(lengths) == 0
        if all_end_alike or not self.ended.any():
            return self._replace(rewards=self.rewards - self.rewards.mean())
        return self
