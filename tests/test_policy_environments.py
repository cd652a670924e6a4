"""What is read from a Gymnasium environment is what that environment does."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
import rhoflow as rf
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from numpy.testing import assert_array_equal
from rhoflow.policy import MDP, train
from threadpoolctl import threadpool_info


class RichLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class LateLake(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 2
        return self.s, {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wrappers.TransformReward(FrozenLakeEnv(), lambda r: r - 1), "in TransformReward"),
        (lambda: wrappers.TimeLimit(wrappers.Autoreset(FrozenLakeEnv()), 9), "in Autoreset"),
        (lambda: TaxiEnv(fickle_passenger=True), "does not follow its table"),
        (lambda: RichLake(map_name="8x8"), "state 63 with reward 10"),
    ],
)
def test_an_environment_that_strays_from_its_table_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_gymnasium(make())


def test_the_start_is_the_environments_own_and_its_state_is_left_alone():
    game = wrappers.RecordEpisodeStatistics(LateLake())
    game.reset(seed=0)
    before = game.np_random.bit_generator.state
    assert_array_equal(MDP.from_gymnasium(game).start, np.eye(16)[2])
    assert (game.unwrapped.s, game.np_random.bit_generator.state) == (2, before)
    assert_array_equal(MDP.from_gymnasium(game, start=np.eye(16)[4]).start, np.eye(16)[4])
    assert np.count_nonzero(MDP.from_gymnasium(TaxiEnv(is_rainy=True)).start) == 300


class Shows(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (2,), float)

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), action[0], True, False, {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2)]),
        spaces.Dict(z=spaces.Box(0, 1, (2, 2)), a=spaces.Tuple([spaces.MultiBinary(2)] * 2)),
    ],
)
def test_a_policy_takes_its_environments_observations_after_a_save(space, path):
    train(Shows(space), 1, samples=30, seed=0).save(path)
    policy = rf.load(path).final
    for observation in (space.sample() for _ in range(5)):
        flat = spaces.flatten(space, observation)
        expected = np.clip(policy.net(flat[None].astype(float))[0], -1, 1)
        assert_array_equal(policy(observation), expected)
        assert_array_equal(policy(flat.tolist()), expected)


def test_a_frozen_lake_policy_takes_its_states_and_no_others():
    policy = train("FrozenLake-v1", 1, samples=200, seed=0).final
    assert policy(14) == policy.net(np.eye(16)[14:15]).argmax()
    with pytest.raises(ValueError, match="from 0 to 15, not -1"):
        policy(-1)


def test_a_sweep_on_threads_gives_each_seed_its_own_result():
    game = gymnasium.make("CartPole-v1")

    def trial(seed):
        return train(game, 1 + seed, samples=600, seed=seed).final.net.theta.sum()

    alone = [trial(seed) for seed in range(3)]
    before = threadpool_info()
    with ThreadPoolExecutor(2) as executor:
        table = rf.sweep(trial, {"seed": range(3)}, executor=executor)
    assert table.iloc[:, -1].tolist() == alone
    assert threadpool_info() == before
