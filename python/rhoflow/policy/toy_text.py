"""Reads the table of a Gymnasium toy-text environment, and checks that the environment obeys it."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.checks import Floats

# These wrappers leave states, actions and rewards as they are.
_NEUTRAL_WRAPPERS = (
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
)
_LEAST_EPISODES, _STEPS_AN_EPISODE = 400, 12  # for the trial of an environment against its table
_ADVICE = "rf.policy.train plays the environment itself"


def table_of(game: Any, start: ArrayLike | None) -> tuple[Floats, Floats, Floats, ArrayLike | None]:
    """Return the arguments `transitions`, `rewards`, `ends` and `start` of the game's `MDP`.

    The start is the caller's if one is given, and otherwise the environment's own.
    """
    import gymnasium

    table = getattr(game.unwrapped, "P", None)
    if table is None:
        raise TypeError(f"{game} has no table P of transitions; {_ADVICE}")
    _refuse_wrappers(game)
    shape = len(table), len(table[0])
    transitions, rewards, ends = np.zeros((*shape, shape[0])), np.zeros(shape), np.zeros(shape)
    for state, action in np.ndindex(shape):
        for probability, after, reward, terminal in table[state][action]:
            rewards[state, action] += probability * reward
            if terminal:
                ends[state, action] += probability
            else:
                transitions[state, action, after] += probability

    declared = getattr(game.unwrapped, "initial_state_distrib", None)
    if type(game.unwrapped).step is gymnasium.Env.step:  # it is a table and no more
        return transitions, rewards, ends, declared if start is None else start
    reachable = np.flatnonzero(transitions.any(axis=(0, 1))).tolist()
    first_states = _check_by_playing(game.unwrapped, table, reachable)
    if start is not None:
        return transitions, rewards, ends, start
    if declared is not None and all(declared[first] > 0 for first in first_states):
        return transitions, rewards, ends, declared
    if len(first_states) > 1:
        raise ValueError(
            f"{game} begins in several states, and no initial_state_distrib of its own gives their "
            "probabilities; pass those as start="
        )
    return transitions, rewards, ends, np.arange(shape[0]) == first_states.pop()


def _refuse_wrappers(game: Any) -> None:
    """Raise if the game has a wrapper that may change its states, actions or rewards."""
    import gymnasium

    neutral = [gymnasium.Wrapper, *(getattr(gymnasium.wrappers, n) for n in _NEUTRAL_WRAPPERS)]
    while game is not game.unwrapped:
        kind = type(game)
        if not any(kind.step is each.step and kind.reset is each.reset for each in neutral):
            raise ValueError(
                f"env is wrapped in {kind.__name__}, of which its table P knows nothing; pass "
                f"env.unwrapped for the plain table. {_ADVICE}"
            )
        game = game.env


def _check_by_playing(original: Any, table: Any, reachable: list[int]) -> set[int]:
    """Play a copy of the environment, and raise if it takes a step that its table lacks.

    Toy-text environments keep their state in `s`, so every other episode is moved to one of the
    `reachable` states. It returns the states in which resets left the environment.
    """
    game, first_states = copy.copy(original), set()
    game.render_mode = None
    tried = np.zeros((len(table), len(table[0])), int)
    for episode in range(max(_LEAST_EPISODES, 2 * len(table))):
        state = _state(game, game.reset(seed=None if episode else 0)[0])
        first_states.add(state)
        if hasattr(game, "s") and episode % 2 and reachable:
            state = game.s = reachable[episode // 2 % len(reachable)]
        for _ in range(_STEPS_AN_EPISODE):
            action = int(tried[state].argmin())
            tried[state, action] += 1
            observation, reward, ended, cut, _ = game.step(action)
            after = _state(game, observation)
            if not any(
                probability > 0
                and (after, reward, bool(ended)) == (listed_state, listed_reward, bool(terminal))
                for probability, listed_state, listed_reward, terminal in table[state][action]
            ):
                raise ValueError(
                    f"env does not follow its table P: action {action} in state {state} led to "
                    f"state {after} with reward {reward}. {_ADVICE}"
                )
            if ended or cut:
                break
            state = after
    return first_states


def _state(game: Any, observation: Any) -> int:
    """The number, in the table, of the state that the game is in after this observation."""
    state = observation if np.ndim(observation) == 0 else getattr(game, "s", None)
    if not isinstance(state, (int, np.integer)):
        raise TypeError(f"env must show the states of its table P, not {observation!r}; {_ADVICE}")
    return int(state)
