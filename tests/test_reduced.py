"""The reduced equations, against known values and against SGD in the full dimension."""

import numpy as np
import pytest
import rhoflow as rf
from rhoflow.reduced import Reduced, multi_index, saad_solla, two_gaussians
from scipy import stats

STEP_UP = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
DIP = rf.PiecewiseLinear([0, 0.5, 1.5], [-2.5, -4, 7.5])


def radial_law(dim, sigma, kappa):
    return rf.InfiniteNetwork(dim, sigma, w_std=kappa / np.sqrt(dim), trainable=["w"], law={"a": 1})


@pytest.mark.parametrize(
    ("dim", "radius", "risk"), [(40, 1.4678, 0.3951), (np.inf, 1.4617, 0.3411)]
)
def test_the_optimal_sphere(dim, radius, risk):
    run = two_gaussians(radial_law(40, STEP_UP, 0.8), rf.TwoGaussians(dim, 0.2), 3000, width=16)
    assert run.final.w == pytest.approx(radius, abs=1e-4)
    assert 2 * run.loss[-1] == pytest.approx(risk, abs=1e-4)


def test_well_separated_gaussians_need_more_than_one_sphere():
    model, data = radial_law(40, STEP_UP, 0.8), rf.TwoGaussians(40, 0.8)
    spheres = [Reduced([1.0], [[r]], activation=STEP_UP) for r in np.linspace(0.5, 3, 26)]
    assert min(2 * two_gaussians(sphere, data, 0).loss[0] for sphere in spheres) > 0.515
    assert 2 * two_gaussians(model, data, 20).loss[-1] == pytest.approx(0.175, abs=2e-3)


def test_the_radial_pde_follows_sgd():
    model, data = radial_law(40, STEP_UP, 0.8), rf.TwoGaussians(40, 0.8)
    net = model.sample(800, seed=0)
    run = rf.sgd(net, data, 2, step=2e-6, seed=0, record=5)
    limit = two_gaussians(net, data, 2, record=5)
    assert run.loss == pytest.approx(limit.loss, abs=0.03)
    assert rf.wasserstein(np.linalg.norm(run.final.w, axis=1), limit.final.w) < 0.04


def test_a_predicted_failure():
    data = rf.TwoGaussians(320, 0.5)
    failure, success = (
        two_gaussians(radial_law(320, DIP, k), data, 5, record=[0.2, 5], keep=True)
        for k in (0.1, 0.4)
    )
    assert failure.states[0].w.max() < 1e-3
    assert 2 * failure.loss == pytest.approx(7.25, abs=5e-3)
    assert 2 * success.loss[-1] < 0.5

    def drift(r):
        return (
            two_gaussians(
                Reduced([1.0], [[r]], activation=DIP, trainable=["w"]), data, 0.01
            ).final.w[0, 0]
            - r
        )

    assert drift(0.195) < 0 < drift(0.197)


def test_the_hidden_subspace_pde_follows_sgd():
    model = rf.InfiniteNetwork(320, "relu", law={"a": 1, "b": 1})
    data = rf.TwoGaussians(320, 0.4, informative=60)
    options = {"schedule": lambda t: (t + 4e-4) ** -0.25, "record": 6}
    limit = two_gaussians(model, data, 60, **options)
    assert limit.loss[-1] < 0.7 * limit.loss[1]
    errors = []
    for step in (4e-4, 1e-4):  # SGD's noise adds step·dim to the radii, and must fade with the step
        run = rf.sgd(model.sample(800, seed=0), data, 60, step=step, seed=0, **options)
        end = run.final
        means = [end.a, *(np.linalg.norm(part, axis=1) for part in np.hsplit(end.w, [60])), end.b]
        errors.append(np.abs(np.mean(means, axis=1) - limit.final.theta.mean(axis=0)).max())
    assert run.loss == pytest.approx(limit.loss, abs=0.02)
    assert errors[1] < errors[0] / 2


def test_two_radii_are_exact_for_particles_spread_over_their_circles():
    state = Reduced([1.0, -0.5], [[0.7, 0.4], [0.2, 1.1]], [0.3, -0.2], activation="tanh")
    circle = np.c_[np.cos(np.arange(24) * np.pi / 12), np.sin(np.arange(24) * np.pi / 12)]
    w = [np.r_[r1 * u, r2 * v] for r1, r2 in state.w for u in circle for v in circle]
    net = rf.Network(state.a.repeat(576), w, state.b.repeat(576), activation="tanh")
    data = rf.TwoGaussians(4, 0.5, informative=2)
    full = rf.gradient_flow(net, data, 1, tol=1e-5, record=3)
    reduced = two_gaussians(state, data, 1, tol=1e-5, record=3)
    assert reduced.loss == pytest.approx(full.loss, abs=1e-6)


def test_the_dimension_costs_nothing():
    huge, infinite = (
        two_gaussians(radial_law(10**12, STEP_UP, 0.8), rf.TwoGaussians(d, 0.2), 1)
        for d in (10**12, np.inf)
    )
    assert huge.loss == pytest.approx(infinite.loss, abs=1e-4)


def test_sharp_units_in_one_dimension():
    data = rf.TwoGaussians(1, 0.5)
    x = stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6)
    exact = np.mean(
        [
            (y - (STEP_UP(z) + STEP_UP(-z)) / 2) ** 2 / 2
            for y in (1, -1)
            for z in [3 * (1 + y / 2) * x]
        ]
    )
    assert two_gaussians(
        Reduced([1.0], [[3.0]], activation=STEP_UP), data, 0
    ).loss == pytest.approx(exact, rel=1e-3)
    with pytest.raises(ValueError, match="too sharp"):
        two_gaussians(Reduced([1.0], [[30.0]], activation=STEP_UP), data, 0)


def shifted_logistic(z):
    return 1 / (1 + np.exp(0.5 - z))


def staircase(z):
    return z.cumprod(axis=1).sum(axis=1)


STAIRCASE_LAW = rf.InfiniteNetwork(100, shifted_logistic, law={"a": stats.uniform(-1, 2)})


def test_the_staircase_is_learned_in_stages_and_a_leap_is_not():
    run = multi_index(
        STAIRCASE_LAW,
        rf.MultiIndex(np.inf, staircase, 3, inputs="hypercube"),
        3000,
        record=[100, 3000],
    )
    assert run.loss[0] == pytest.approx(0.3, abs=0.05)
    assert run.loss[1] < 1e-3
    leap = multi_index(
        STAIRCASE_LAW, rf.MultiIndex(np.inf, lambda z: z.prod(axis=1), 3, inputs="hypercube"), 3000
    )
    assert np.abs(leap.final.w[:, :3]).max() < 1e-9
    assert leap.loss[-1] == pytest.approx(0.5)


@pytest.mark.parametrize("inputs", ["hypercube", "gaussian"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_multi_index_flow_follows_sgd(activation, inputs):
    data = rf.MultiIndex(400, staircase, 2, inputs=inputs, noise=0.1)
    net = rf.Network.random(200, 400, activation, bias=True, seed=0)
    run = rf.sgd(net, data, 10, step=5e-5, seed=0, record=6)
    limit = multi_index(net, data, 10, record=6)
    assert limit.loss[-1] < limit.loss[0] / 2
    assert (np.abs(run.loss - limit.loss) < 0.02 + 3 * run["loss_error"]).all()
    assert np.abs(run.final.w[:, :2] - limit.final.w[:, :2]).mean() < 0.04
    assert np.abs(np.linalg.norm(run.final.w[:, 2:], axis=1) - limit.final.w[:, 2]).mean() < 0.04


@pytest.mark.parametrize(("activation", "trainable"), [("erf", "w"), ("erf", "aw"), ("relu", "w")])
def test_the_overlap_odes_follow_sgd_with_their_finite_step_term(activation, trainable):
    dim = 4000
    eta = 0.6
    options = {"activation": activation, "alpha": 2.0, "trainable": tuple(trainable)}
    data = rf.GaussianTeacher(rf.Network([1.0, 1], np.eye(2, dim), **options), noise=1.0)
    w = rf.Network.random(2, dim, seed=0).w + 0.4 * np.eye(2, dim)
    net = rf.Network([1.0, 0.7], w, **options)
    overlaps = {"Q": lambda n: n.w @ n.w.T, "R": lambda n: n.w[:, :2]}
    run = rf.sgd(net, data, 20, step=eta / dim, seed=0, record=5, observe=overlaps)
    limit, flow = (saad_solla(net, data, 20, eta=value, record=5) for value in (eta, 0))
    for name in ("Q", "R", "loss"):
        assert np.abs(run[name] - limit[name]).max() < 0.04
    assert np.abs(run["Q"] - flow["Q"]).max() > 0.12
    assert flow.loss == pytest.approx(
        rf.gradient_flow(net, data, 20, tol=1e-5, record=5).loss, abs=1e-5
    )


def test_both_routes_to_the_finite_step_term_agree():
    teacher = rf.Network([1.0, -1], [[1, 0, 0, 0], [0.5, 1, 0, 0.0]], activation="erf")
    net, data = rf.Network.random(2, 4, "erf", seed=0), rf.GaussianTeacher(teacher, noise=0.3)
    fitted = net.replace(activation=lambda z: 2 * stats.norm.cdf(z) - 1)
    closed, sampled = (saad_solla(students, data, 5, eta=1, tol=1e-4) for students in (net, fitted))
    assert np.abs(closed["Q"] - sampled["Q"]).max() < 1e-3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: two_gaussians(Reduced([1.0], [[1.0]]), rf.TwoGaussians(2, 0.5), 0).predict(
                [[1.0]]
            ),
            TypeError,
            "cannot predict",
        ),
        (
            lambda: rf.loss(Reduced([1.0], [[1.0]]), rf.TwoGaussians(1, 0.5)),
            TypeError,
            "must be a Network, not Reduced",
        ),
        (
            lambda: two_gaussians(rf.InfiniteNetwork(5), rf.TwoGaussians(6, 0.5), 1),
            ValueError,
            "6 features",
        ),
        (
            lambda: two_gaussians(rf.InfiniteNetwork(6), rf.TwoGaussians(6, 0.5), 1, step=1),
            TypeError,
            "'step'",
        ),
        (
            lambda: two_gaussians(
                rf.InfiniteNetwork(6), rf.TwoGaussians(6, 0.5, loss="logistic"), 1
            ),
            ValueError,
            "square loss",
        ),
        (
            lambda: saad_solla(net := rf.Network.random(2, 3), rf.GaussianTeacher(net, cov=2), 1),
            ValueError,
            "identity",
        ),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()
