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

_FEATURES, _FITS = 128, 4
# Threads that were given one environment take turns at it. Each turn begins with a seeded reset.
_TURNS: dict[int, threading.RLock] = {}


@contextlib.contextmanager
def opened(env: Any) -> Iterator[Any]:
    """The caller's environment, or one of this name that is closed afterwards."""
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
    """A row for each step. An episode that is `cut` by a time limit would have gone on."""

    seen: Floats
    actions: NDArray[Any]
    rewards: Floats
    after: Floats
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
        """Whole episodes, for at least so many steps.

        `choose` gives a draw, and the action for it.
        """
        from gymnasium.spaces import Box, flatten

        space, rows = game.observation_space, list[tuple[Any, ...]]()
        flat = (
            np.ravel if isinstance(space, Box) else lambda observation: flatten(space, observation)
        )

        def play_one(reset_seed: int | None) -> None:
            seen = np.array(flat(game.reset(seed=reset_seed)[0]), float)
            for count in range(1, horizon + 1):
                draw, action = choose(seen)
                observation, reward, ended, cut, _ = game.step(action)
                before, seen = seen, np.array(flat(observation), float)
                rows.append(
                    (before, draw, float(reward), seen, bool(ended), bool(cut or count == horizon))
                )
                if ended or cut:
                    break

        with _TURNS.setdefault(id(game.unwrapped), threading.RLock()):
            while len(rows) < steps:
                play_one(None if rows else seed)
        episodes = cls(*map(np.array, zip(*rows, strict=True)))
        numbers = episodes.seen, episodes.after, episodes.rewards
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("the environment gave an observation or a reward that is not finite")
        return episodes

    def mean_return(self) -> float:
        return float(self.rewards.sum() / (self.ended | self.cut).sum())

    def observation_units(self) -> tuple[Floats, Floats]:
        """An origin and a unit for each input. One that is rarely lit must not become huge."""
        mean, std = mean_and_std(self.seen)
        return mean, np.maximum(std, np.ptp(self.seen, axis=0) / 6)

    def advantages(
        self, values: Floats, next_values: Floats, discount: float, trace: float
    ) -> Floats:
        """Generalised advantages. After an end there is no more value, but after a cut there is."""
        errors = (self.rewards + discount * next_values * ~self.ended - values).tolist()
        carries = (discount * trace * ~(self.ended | self.cut)).tolist()
        for k in range(len(errors) - 2, -1, -1):
            errors[k] += carries[k] * errors[k + 1]
        return np.array(errors)

    def fitted_advantages(self, discount: float, trace: float) -> Floats:
        """Against values that are linear in fixed random features, fitted to their own returns."""
        origin, unit = self.observation_units()
        units = Network.random(_FEATURES, len(origin), "tanh", bias=True, seed=0)
        now, later = (
            np.c_[units.unit_values((x - origin) / unit), np.ones(len(x))]
            for x in (self.seen, self.after)
        )
        inverse = np.linalg.inv(now.T @ now + 1e-5 * len(now) * np.eye(_FEATURES + 1))
        played, weights = self._without_idle_reward(), np.zeros(_FEATURES + 1)
        for _ in range(_FITS):
            weights += inverse @ (
                played.advantages(now @ weights, later @ weights, discount, 1.0) @ now
            )
        return played.advantages(now @ weights, later @ weights, discount, trace)

    def _without_idle_reward(self) -> "Episodes":
        """Where no action changes when an episode ends, a constant reward only hides the rest."""
        lengths = np.diff(np.flatnonzero(self.ended | self.cut), prepend=-1)
        all_end_alike = self.ended.sum() == len(lengths) > 1 and np.ptp(lengths) == 0
        if all_end_alike or not self.ended.any():
            return self._replace(rewards=self.rewards - self.rewards.mean())
        return self
