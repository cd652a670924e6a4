import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close
from rhoflow.families import Categorical, Family, Gaussian, descend, estimate
from scipy import special, stats

PLANE = Gaussian(2)
TILTED = PLANE.parameters([1.0, -1.0], [[2.0, 0.6], [0.6, 0.5]])
GAMMA = Family(
    lambda theta, x: np.c_[
        np.log(theta[1] * x) - special.digamma(theta[0]), theta[0] / theta[1] - x
    ],
    lambda theta, rng, n: rng.gamma(theta[0], 1 / theta[1], n),
    valid=lambda theta: theta.min() > 0,
    draws=2000,
)


def gamma_fisher(shape, rate):
    return np.array([[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]])


def test_fisher_matrices_are_known():
    assert_close(Gaussian().fisher([3, 0.5]), np.diag([4.0, 8.0]))
    assert_close(Categorical(3).fisher([0.5, 0.25, 0.25]), np.diag([2.0, 4.0, 4.0]))
    np.testing.assert_allclose(GAMMA.fisher([3, 2]), gamma_fisher(3, 2), rtol=0.1)
    scores = PLANE.score(TILTED, PLANE.sample(TILTED, 400_000, seed=0))
    np.testing.assert_allclose(scores.T @ scores / 400_000, PLANE.fisher(TILTED), atol=0.06)


def test_the_gaussian_score_is_the_gradient_of_the_log_density():
    x = np.array([[0.3, 0.4], [-1.0, 2.0]])
    logs = [
        [stats.multivariate_normal(*PLANE.moments(TILTED + h * e)).logpdf(x) for e in np.eye(5)]
        for h in (1e-6, -1e-6)
    ]
    np.testing.assert_allclose(PLANE.score(TILTED, x), np.subtract(*logs).T / 2e-6, rtol=1e-6)


def test_a_linear_loss_on_the_simplex_gives_the_replicator_flow():
    costs, start = np.array([1.0, 2.0, 0.0]), np.array([0.5, 0.3, 0.2])
    for options in ({}, {"gradient": lambda p: costs}):
        run = descend(Categorical(3), lambda p: p @ costs, start, 50, **options)
        np.testing.assert_allclose(
            run["theta"],
            special.softmax(np.log(start) - np.outer(run.times, costs), axis=1),
            rtol=1e-5,
        )


def test_cross_entropy_moves_a_gaussian_s_moments_in_a_straight_line():
    mean, cov = PLANE.moments(TILTED)

    def cross_entropy(theta):
        m, C = PLANE.moments(theta)
        return (
            np.trace(np.linalg.solve(C, cov + np.outer(m - mean, m - mean)))
            + np.linalg.slogdet(C)[1]
        ) / 2

    m, C = PLANE.moments(
        descend(PLANE, cross_entropy, PLANE.parameters([0, 0], np.eye(2)), 1.5).final
    )
    left = np.exp(-1.5)
    np.testing.assert_allclose(m, (1 - left) * mean, atol=1e-7)
    np.testing.assert_allclose(
        C + np.outer(m, m), left * np.eye(2) + (1 - left) * (cov + np.outer(mean, mean)), atol=1e-7
    )


@given(st.floats(-2, 2), st.floats(0.2, 3), st.floats(0.1, 10))
def test_the_flow_does_not_depend_on_the_coordinates(mean, std, unit):
    def loss(theta):
        return np.cos(theta[0]) + (theta[1] - 1) ** 2 + theta[0] * theta[1] / 4

    def plain(other):
        return np.array([other[0] * unit, np.exp(other[1])])

    logarithmic = Family(
        lambda *_: None, fisher=lambda other: np.diag([(unit / np.exp(other[1])) ** 2, 2])
    )
    found = descend(
        logarithmic, lambda other: loss(plain(other)), [mean / unit, np.log(std)], 0.5, record=2
    ).final
    np.testing.assert_allclose(
        plain(found), descend(Gaussian(), loss, [mean, std], 0.5, record=2).final, atol=1e-6
    )


@pytest.mark.parametrize(
    ("family", "truth", "start", "bound"),
    [
        (Gaussian(), [1.0, 2.0], [0.0, 1.0], [4.0, 2.0]),
        (PLANE, TILTED, [0, 0, 1, 0, 1], np.linalg.inv(PLANE.fisher(TILTED)).diagonal()),
        (Categorical(3), [0.5, 0.3, 0.2], [1 / 3] * 3, [0.25, 0.21, 0.16]),
        (
            Family(
                GAMMA.functions["score"],
                fisher=lambda theta: gamma_fisher(*theta),
                valid=GAMMA.functions["valid"],
            ),
            [3.0, 2.0],
            [2.5, 2.0],
            np.linalg.inv(gamma_fisher(3, 2)).diagonal(),
        ),
    ],
    ids=["normal", "plane", "categorical", "gamma"],
)
def test_online_estimates_attain_the_cramer_rao_bound(family, truth, start, bound):
    samples = (GAMMA if type(family) is Family else family).sample(truth, 300 * 300, seed=0)
    ends = np.array([estimate(family, x, start, record=2).final for x in np.split(samples, 300)])
    np.testing.assert_allclose(300 * np.square(ends - truth).mean(axis=0), bound, rtol=0.3)


def test_a_stream_can_be_continued_and_a_far_start_is_forgotten():
    x = Gaussian().sample([1, 2], 2000, seed=0)
    half = estimate(Gaussian(), x[:1000], [0, 1]).final
    assert_close(
        estimate(Gaussian(), x[1000:], half, prior=1001).final,
        estimate(Gaussian(), x, [0, 1]).final,
        ulps=1e4,
    )
    run = estimate(GAMMA, GAMMA.sample([3, 2], 5000, seed=1), [1, 1])
    assert np.linalg.norm(run.final - [3, 2]) < 4 * run["error"][-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian().fisher([0, -1]), "std > 0"),
        (lambda: Categorical(2).fisher([0.5, 0.6]), "sum to 1"),
        (lambda: estimate(Categorical(2), [0, 2], [0.5, 0.5]), "has 2.0 at row 1"),
        (lambda: estimate(Gaussian(), [0, np.nan], [0, 1]), "x must be finite"),
        (lambda: PLANE.parameters([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (
            lambda: Family(lambda theta, x: x, fisher=np.diag).score([1, 2], [1.0]),
            r"shape \(1, 2\)",
        ),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("truth", [[1000, 1], [0, 1e-3], [-1e6, 1e4]])
def test_a_far_start_is_forgotten(truth):
    normal = Gaussian()
    x = normal.sample(truth, 2000, seed=0)
    found = estimate(normal, x, [0, 1]).final
    np.testing.assert_allclose(found, [x.mean(), x.std()], rtol=0, atol=3e-3 * truth[1])


def test_a_far_start_is_forgotten_in_a_family_of_ones_own(rng):
    poisson = Family(
        lambda rate, x: x / rate[0] - 1,
        fisher=lambda rate: 1 / rate,
        valid=lambda rate: rate[0] > 0,
    )
    x = rng.poisson(1000, 2000)
    run = estimate(poisson, x, [1])
    assert abs(run.final[0] - x.mean()) < 0.3 * run["error"][-1]


def test_a_sampled_fisher_matrix_sees_rare_events_or_says_that_it_cannot():
    """A Poisson law has the information 1/rate, nearly all of it from counts that are not 0."""
    poisson = Family(
        lambda rate, x: x[:, None] / rate - 1, lambda rate, rng, n: rng.poisson(rate, n)
    )
    for rate in (1e-2, 1e-3):
        assert poisson.fisher(rate)[0, 0] == pytest.approx(1 / rate, rel=0.07)
    with pytest.raises(ValueError, match="rare events rule the score"):
        poisson.fisher(1e-9)
