import gymnasium
import numpy as np
import pytest
import rhoflow as rf
from rhoflow.policy import MDP, policy_gradient, train
from rhoflow.policy.episodes import Episodes
from scipy import special
from threadpoolctl import threadpool_limits

STAY_OR_CROSS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
TWO_STATES = MDP(STAY_OR_CROSS, [[1, 0], [2, 0]])
KAKADE = np.log([[0.8, 0.2], [0.1, 0.9]])


def random_mdp(rng, discount):
    return MDP(
        rng.dirichlet(np.ones(4), (4, 3)),
        rng.normal(size=(4, 3)),
        discount=discount,
        start=rng.dirichlet(np.ones(4)),
    )


def differenced(mdp, logits):
    moves = 1e-6 * np.eye(logits.size).reshape(-1, *logits.shape)
    return (
        np.reshape([mdp.value(logits + m) - mdp.value(logits - m) for m in moves], logits.shape)
        / 2e-6
    )


@pytest.mark.parametrize(("natural", "time"), [(False, 1.34197e6), (True, 2.2570)])
def test_two_states_take_their_known_times(natural, time):
    run = policy_gradient(
        TWO_STATES, KAKADE, 2 * time, natural=natural, record=time * np.array([1 - 3e-5, 1 + 3e-5])
    )
    assert run["value"][0] < 1.9 < run["value"][1]


@pytest.mark.parametrize("discount", [None, 0.0, 0.9])
def test_values_and_gradients_match_their_definitions(discount, rng):
    mdp, logits = random_mdp(rng, discount), rng.normal(size=(4, 3))
    policy = special.softmax(logits, axis=1)
    chain = np.einsum("sa,sat->st", policy, mdp.transitions)
    laws = np.array([mdp.start @ np.linalg.matrix_power(chain, k) for k in range(400)])
    visits = laws[-1] if discount is None else discount ** np.arange(400) @ laws
    assert mdp.value(logits) == pytest.approx(visits @ (policy * mdp.rewards).sum(1))
    np.testing.assert_allclose(mdp.gradient(logits), differenced(mdp, logits), atol=1e-8)
    natural = mdp.gradient(logits, natural=True)
    pushed = (
        (visits / visits.sum())[:, None]
        * policy
        * (natural - (policy * natural).sum(1, keepdims=True))
    )
    np.testing.assert_allclose(pushed, mdp.gradient(logits), atol=1e-12)


def test_several_closed_sets_have_their_own_gains():
    moves = np.zeros((3, 2, 3))
    moves[0], moves[1, :, 1], moves[2, :, 2] = np.eye(3)[1:], 1, 1
    mdp = MDP(moves, [[9, 0], [1, 0], [2, 3]], start=[1, 0, 0])
    logits = np.array([[0.3, 0], [0, 1], [1, 0]])
    np.testing.assert_allclose(mdp.gradient(logits), differenced(mdp, logits), atol=1e-8)
    assert policy_gradient(mdp, logits, 60)["value"][-1] == pytest.approx(3)


def test_a_long_natural_step_is_policy_iteration(rng):
    mdp, logits = random_mdp(rng, 0.9), np.zeros((4, 3))
    values = np.zeros(4)
    for _ in range(400):
        values = (mdp.rewards + 0.9 * mdp.transitions @ values).max(axis=1)
    for size in 1e4 ** np.arange(1, 6):
        logits = logits + size * mdp.gradient(logits, natural=True)
    assert mdp.value(logits) == pytest.approx(mdp.start @ values)


@pytest.mark.parametrize("discount", [None, 0.9])
@pytest.mark.parametrize("natural", [False, True])
def test_extreme_logits_unreachable_states_and_equal_rewards_stay_finite(discount, natural):
    island = np.zeros((3, 2, 3))
    island[:2, :, :2], island[2, :, 0] = STAY_OR_CROSS, 1
    for mdp, logits in (
        (MDP(STAY_OR_CROSS, [[1, 0], [2, 0]], discount=discount), [[1000, 0], [1000, 0]]),
        (
            MDP(island, [[1, 0], [2, 0], [5, 0]], discount=discount, start=[1, 0, 0]),
            np.zeros((3, 2)),
        ),
    ):
        run = policy_gradient(mdp, logits, 10, natural=natural)
        assert np.isfinite(run.final).all()
        assert np.diff(run["value"]).min() > -1e-7
    flat = policy_gradient(
        MDP(STAY_OR_CROSS, np.ones((2, 2)), discount=discount), KAKADE, 10, natural=natural
    )
    np.testing.assert_allclose(flat.final, KAKADE, atol=1e-10)


def test_toy_text_tables_are_solved():
    cliff = MDP.from_gymnasium("CliffWalking-v1", discount=0.9)
    assert policy_gradient(cliff, np.zeros((48, 4)), 20, record=2)["value"][-1] == pytest.approx(
        -(1 - 0.9**13) / 0.1
    )
    lake = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), discount=None)
    assert policy_gradient(lake, np.zeros((16, 4)), 300, record=2)["value"][-1] == pytest.approx(
        1 / 6
    )


def test_a_cut_is_not_an_end():
    rows = np.zeros((4, 1))
    episodes = Episodes(
        rows, rows, np.ones(4), rows, np.array([0, 1, 0, 0], bool), np.array([0, 0, 0, 1], bool)
    )
    found = episodes.advantages(np.full(4, 10.0), np.full(4, 10.0), 0.9, 1.0)
    np.testing.assert_allclose(found, [-8.1, -9, 0, 0], atol=1e-12)


def test_cartpole_is_solved_with_limited_steps():
    run = train("CartPole-v1", seed=0)
    assert run["return"].max() >= 475
    assert 0.01 < run["kl"].max() <= 0.02


def test_a_sampled_policy_does_not_depend_on_the_threads_of_blas():
    finals = []
    for count in (1, 2):
        with threadpool_limits(count):
            finals.append(train("CartPole-v1", 2, seed=0).final.net.theta)
    np.testing.assert_array_equal(*finals)


class Aim(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(-3, 3, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1)
        return self.x, {}

    def step(self, action):
        return self.x, -np.square(action - [self.x[0], 1]).sum(), True, False, {}


def test_a_gaussian_policy_learns_its_mean_and_narrows():
    run = train(Aim(), 40, samples=500, kl=0.05, seed=0)
    np.testing.assert_allclose(run.final([0.5]), [0.5, 1], atol=0.1)
    assert run.final.std < 0.2
    assert (train(Aim(), 3, samples=500, kl=0.05, seed=0)["return"] == run["return"][:4]).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: MDP(STAY_OR_CROSS / 2, np.ones((2, 2))),
            ValueError,
            "sums to 0.5 for state 0 and action 0",
        ),
        (
            lambda: MDP(STAY_OR_CROSS, np.ones((2, 2)), discount=1),
            ValueError,
            "None for the average",
        ),
        (lambda: policy_gradient(TWO_STATES, np.zeros((2, 3)), 1), ValueError, r"shape \(2, 2\)"),
        (lambda: MDP.from_gymnasium("CartPole-v1"), TypeError, "no table P"),
        (lambda: train("NoSuchGame-v0"), ValueError, "cannot be made"),
        (
            lambda: train("CartPole-v1", net=rf.Network.random(4, 4)),
            ValueError,
            "dim=4 and outputs=2",
        ),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_what_is_earned_on_the_way_does_not_move_the_average_reward_flow():
    lingering = MDP(np.eye(2)[[[0, 1], [1, 1]]], [[1, 0], [0, 0]])
    assert not policy_gradient(lingering, np.zeros((2, 2)), 10).final.any()


@pytest.mark.parametrize("seed", range(12))
def test_the_natural_flow_climbs_on_deterministic_worlds(seed):
    rng = np.random.default_rng(seed)
    world = MDP(np.eye(5)[rng.integers(5, size=(5, 2))], rng.random((5, 2)))
    run = policy_gradient(world, np.zeros((5, 2)), 300, record=31)
    assert np.diff(run["value"]).min() > -1e-7


@pytest.mark.parametrize("gap", [5.0, 20.0, 40.0, 1000.0])
def test_rare_moves_decide_the_average_reward(gap):
    world, logits = MDP(STAY_OR_CROSS, [[0, 0], [1, 1]]), np.array([[gap, 0], [gap + 1, 0]])
    # The share of time in state 1 is p₀/(p₀ + p₁), for the probabilities p of crossing.
    share = special.expit(np.logaddexp(0, gap + 1) - np.logaddexp(0, gap))
    slopes = share * (1 - share) * special.expit(logits[:, :1]) * [[-1, 1], [1, -1]]
    assert world.value(logits) == pytest.approx(share, 1e-9)
    np.testing.assert_allclose(world.gradient(logits), slopes, 1e-8)


def test_the_natural_flow_leaves_a_poor_loop_at_once_from_extreme_logits():
    world, times = MDP(STAY_OR_CROSS, [[0, 0], [1, 1]]), np.array([0, 0.5, 2, 2000])
    run = policy_gradient(world, [[1000, 0], [1000, 0]], 2000, record=times, keep=True)
    np.testing.assert_allclose(run["value"], [0.5, 1, 1, 1])
    # The logit of crossing from state 0 rises at 1/p₀, so p₀/(1 − p₀) = eᵗ − 1.
    crossing = [np.diff(state[0])[0] for state in run.states[1:]]
    np.testing.assert_allclose(crossing, times[1:] + np.log(-np.expm1(-times[1:])), 1e-4)


def test_the_natural_flow_passes_a_leap_in_mid_course():
    moves = np.eye(6)[np.transpose([[4, 2, 1, 1, 3, 1], [5, 4, 1, 0, 2, 4]])]
    world = MDP(moves, np.transpose([[0, 0, 1, 0, 0, 0], [1, 0, 1, 1, 0, 1]]))
    logits = np.c_[np.zeros(6), [29, -52, -46, -18, -62, 31]]
    values = policy_gradient(world, logits, 300, record=31)["value"]
    assert np.diff(values).min() > -1e-7
    assert values[-1] == pytest.approx(3 / 4)  # the best loop, through states 0, 5, 4 and 3
