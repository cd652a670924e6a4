"""Policies in any units of reward, action and observation."""

import gymnasium
import numpy as np
import pytest
import rhoflow as rf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from rhoflow.policy import MDP, policy_gradient, train

POWERS = st.integers(-9, 9).map(lambda exponent: 10.0**exponent)
SHIFTS = st.sampled_from([0, 20.5, -1e9, 1e9])
PAIRS = st.tuples(POWERS, POWERS)


@settings(max_examples=25)
@given(st.sampled_from([None, 0.9]), st.booleans(), POWERS, SHIFTS, SHIFTS)
def test_a_table_takes_rewards_and_logits_in_any_units(discount, natural, unit, level, common):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    logits = rng.normal(size=(3, 2))
    plain = MDP(moves, rewards, discount=discount)
    other = MDP(moves, unit * (rewards + level), discount=discount)
    rounding = 1e-7 + 2e-14 * max(abs(level), abs(common))  # that of the inputs, as it grows
    assert_allclose(other.policy(logits + common), plain.policy(logits), atol=rounding)
    assert_allclose(
        other.gradient(logits + common, natural=natural) / unit,
        plain.gradient(logits, natural=natural),
        atol=rounding,
    )
    expected = policy_gradient(plain, logits, 2, natural=natural, record=3)
    found = policy_gradient(other, logits + common, 2 / unit, natural=natural, record=3)
    assert_allclose(found.final - common, expected.final, atol=rounding)
    values = found["value"] / unit - level / (1 - (discount or 0))
    assert_allclose(values, expected["value"], atol=rounding)


class Aim(gymnasium.Env):
    """In plain units, see x in [−1, 1]² and answer (x₁, 1) from [−2.5, 2.5]²."""

    def __init__(self, action=(1, 0), seen=(1, 0), reward=(1, 0), *, ends=True):
        self.action, self.seen, self.reward, self.ends = action, seen, reward, ends
        low, high = (self.in_units(np.full(2, bound), action) for bound in (-2.5, 2.5))
        self.action_space = gymnasium.spaces.Box(low, high, dtype=float)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), float)

    @staticmethod
    def in_units(value, units):
        return np.multiply(units[0], np.add(value, units[1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 2)
        return self.in_units(self.x, self.seen), {}

    def step(self, action):
        miss = action / self.action[0] - self.action[1] - [self.x[0], 1]
        return self.reset()[0], self.in_units(-miss @ miss, self.reward), self.ends, False, {}

    def answer(self, policy):
        return policy(self.in_units([0.5, 0], self.seen)) / self.action[0] - self.action[1]


@settings(max_examples=15)
@given(st.tuples(PAIRS, SHIFTS), st.tuples(PAIRS, SHIFTS), st.tuples(POWERS, SHIFTS), st.booleans())
@example(((1, 1), 20.5), (1, 0), (1, 0), True)
@example(((1, 1000), 0), (1, 0), (1, 0), True)
def test_training_takes_the_same_path_in_any_units(action, seen, reward, ends):
    games = Aim(ends=ends), Aim(action, seen, reward, ends=ends)
    plain, other = (train(game, 3, samples=100, horizon=5, kl=0.1, seed=0) for game in games)
    assert_allclose(games[1].answer(other.final), games[0].answer(plain.final), atol=1e-3)
    assert_allclose(other["kl"], plain["kl"], atol=1e-3)
    assert plain["kl"][1:].all()


@pytest.mark.parametrize(
    "net", [None, rf.Network.random(16, 2, "tanh", outputs=2, bias=True, seed=0)]
)
def test_a_box_far_from_zero_is_learnt(net):
    game = Aim(action=(1, 20.5))
    run = train(game, 25, net=net, samples=200, kl=0.1, seed=0)
    assert_allclose(game.answer(run.final), [0.5, 1], atol=0.2)


def test_open_and_integer_boxes_begin_inside():
    game = Aim()
    game.action_space = gymnasium.spaces.Box(np.array([18, -np.inf]), np.inf, dtype=float)
    assert_allclose(train(game, 0, samples=2, seed=0).final([0, 0]), [20, 0], atol=1e-12)
    game.action_space = gymnasium.spaces.Box(-1, 1, (2,), int)
    policy, rng = train(game, 0, samples=2, seed=0).final, np.random.default_rng(0)
    moved = np.abs([policy([0, 0], rng) for _ in range(500)]).mean()
    assert moved == pytest.approx(0.317, abs=0.05)  # a Gaussian's share beyond one std
