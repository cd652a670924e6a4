import pickle

import numpy as np
import pytest
import rhoflow as rf
from rhoflow.runs import driver
from scipy import stats

TEACHER = rf.Network.random(3, 4, "tanh", bias=True, seed=1)
NET = rf.Network.random(20, 4, "tanh", bias=True, seed=0)


def product(z):
    return z.prod(axis=1)


def uniform_sines(rng, n):
    X = rng.uniform(-2, 2, (n, 4))
    return X, np.sin(X[:, 0])


POPULATIONS = [
    rf.GaussianTeacher(TEACHER, noise=0.2, cov=np.eye(4) + 0.5),
    rf.TwoGaussians(4, 0.5, informative=2),
    rf.MultiIndex(4, product, 2),
    rf.MultiIndex(4, product, 2, inputs="hypercube", noise=0.1),
    rf.Sampler(uniform_sines, 4),
]


def test_what_each_population_draws():
    teacher, two, _, cube, _ = (population.sample(100_000, seed=0) for population in POPULATIONS)
    assert np.cov(teacher.X.T) == pytest.approx(np.eye(4) + 0.5, abs=0.02)
    noise = teacher.y - TEACHER(teacher.X)
    assert stats.kstest(noise / 0.2, "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(noise, teacher.X.T)[0, 1:]).max() < 0.012
    assert two.y.mean() == pytest.approx(0, abs=0.01)
    for y in (1, -1):
        assert (
            stats.kstest((two.X[two.y == y] / [1 + y / 2, 1 + y / 2, 1, 1]).ravel(), "norm").pvalue
            > 1e-3
        )
    assert (
        stats.chisquare(
            np.unique(cube.X, axis=0, return_counts=True)[1], [100_000 / 16] * 16
        ).pvalue
        > 1e-3
    )
    assert (cube.y - cube.X[:, 0] * cube.X[:, 1]).std() == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize("population", POPULATIONS[:4], ids=repr)
def test_sgd_on_fresh_samples_tends_to_the_flow(population):
    flow = rf.gradient_flow(NET, population, 3, record=4)
    run = rf.sgd(NET, population, 3, step=2e-6, seed=0, record=4)
    assert np.abs(run.final.theta - flow.final.theta).max() < 0.02
    assert run.loss == pytest.approx(flow.loss, abs=2e-3)
    assert not run["loss_error"].any()


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("population", POPULATIONS, ids=repr)
def test_records_and_the_end_time_do_not_change_the_samples(population, batch, monkeypatch):
    options = {"step": 1e-4, "batch": batch, "seed": 3}
    short = rf.sgd(NET, pickle.loads(pickle.dumps(population)), 3.7003, record=2, **options)
    monkeypatch.setattr(driver, "SECONDS_A_TURN", 1e-4)
    long = rf.sgd(NET, population, 4, record=[0.0013, 1.6384, 1.6385, 3.7003], keep=True, **options)
    np.testing.assert_array_equal(long.states[-1].theta, short.final.theta)


def test_no_sample_is_used_twice():
    """Under the correlation loss with y = 1, a linear unit's w is the sum of the samples."""
    net = rf.Network([1.0], np.zeros((1, 400)), activation="linear", trainable=["w"])
    data = rf.MultiIndex(400, lambda z: 1 + 0 * z[:, 0], 1, loss="correlation")
    assert rf.sgd(net, data, 100_000, step=1, seed=0, record=2).final.w.var() == pytest.approx(
        1e5, rel=0.25
    )


@pytest.mark.parametrize(
    ("population", "outputs"),
    [
        (POPULATIONS[4], None),
        (rf.TwoGaussians(4, 0.8, loss="logistic"), None),
        (rf.TwoGaussians(4, 0.8, loss="softmax"), 2),
        (rf.GaussianTeacher(TEACHER, loss="logistic"), None),
        (rf.GaussianTeacher(rf.Network.random(9, 4, outputs=3, seed=0), loss="softmax"), 3),
        (rf.MultiIndex(40, product, 1, inputs="hypercube"), None),
    ],
    ids=repr,
)
def test_without_an_exact_route_sgd_runs_and_the_rest_say_to_sample(population, outputs):
    net = rf.Network.random(20, population.dim, outputs=outputs, bias=True, seed=0)
    run = rf.sgd(net, population, 10, seed=0, record=3)
    truth = rf.loss(run.final, population.sample(400_000, seed=1))
    assert run.loss[-1] < run.loss[0]
    assert abs(run.loss[-1] - truth) < 4 * run["loss_error"][-1] < 0.1 * truth
    for call in (rf.loss, rf.velocity, rf.potential, rf.interaction, rf.optimality_gap):
        with pytest.raises(TypeError, match=r"\.sample\(n\)"):
            call(net, population)
    with pytest.raises(TypeError, match=r"\.sample\(n\)"):
        rf.gradient_flow(net, population, 1)


def test_a_population_as_test_data():
    run = rf.gradient_flow(NET, POPULATIONS[0].sample(30, seed=0), 5, test=POPULATIONS[0])
    assert run["test_loss"][-1] == rf.loss(run.final, POPULATIONS[0])


def three_classes(z):
    return (z > 0).sum(axis=1)


def three_names(rng, n):
    X = rng.normal(size=(n, 4))
    return X, np.array(["a", "b", "c"])[three_classes(X[:, :2])]


@pytest.mark.parametrize("dynamic", [rf.sgd, rf.gradient_flow, rf.kernel_flow, rf.natural_gradient])
@pytest.mark.parametrize(
    ("law", "classes"),
    [
        (rf.Sampler(three_names, 4, loss="softmax"), ["c", "a", "b"]),
        (rf.MultiIndex(4, three_classes, 2, loss="softmax"), [2, 0, 1]),
        (rf.MultiIndex(4, three_classes, 2, inputs="hypercube", loss="softmax"), [2, 0, 1]),
    ],
)
def test_a_test_population_takes_the_training_data_s_classes(dynamic, law, classes):
    def sample(n, seed):
        rows = law.sample(n, seed=seed)
        return rf.Dataset(rows.X, rows.y, loss="softmax", classes=classes)

    net = rf.Network.random(20, 4, "tanh", outputs=3, bias=True, seed=0)
    run = dynamic(net, sample(60, 0), 5, test=law, record=2)
    assert run["test_loss"][-1] == pytest.approx(rf.loss(run.final, sample(50_000, 1)), abs=0.03)


def test_a_blow_up_on_a_population():
    with pytest.raises(rf.DivergenceError, match="try step="):
        rf.sgd(NET.replace(activation="gelu"), POPULATIONS[0], 1000, step=2, seed=0, record=501)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rf.GaussianTeacher(TEACHER, cov=np.eye(3)), ValueError, r"shape \(4, 4\)"),
        (lambda: rf.GaussianTeacher(TEACHER, cov=np.tri(4)), ValueError, "symmetric"),
        (lambda: rf.GaussianTeacher(TEACHER, cov=1 - np.eye(4)), ValueError, "semidefinite"),
        (lambda: rf.GaussianTeacher(np.tanh), TypeError, "teacher must be a Network"),
        (lambda: rf.MultiIndex(4, product, 2, noise=1, loss="softmax"), ValueError, "classes"),
        (
            lambda: rf.first_variation(
                NET.replace(activation=lambda z: z),
                POPULATIONS[0],
                NET.replace(activation=lambda z: -z),
            ),
            ValueError,
            "own activation",
        ),
        (lambda: rf.TwoGaussians(4, 2), ValueError, "delta"),
        (lambda: rf.TwoGaussians(4, 0.5, informative=5), ValueError, "at most 4"),
        (lambda: rf.TwoGaussians(np.inf, 0.5).sample(3), ValueError, "rf.reduced"),
        (lambda: rf.MultiIndex(4, np.tanh, 2), ValueError, r"link must have shape \(3,\)"),
        (lambda: rf.Sampler(uniform_sines, 5).sample(3), ValueError, r"shape \(3, 5\)"),
        (lambda: rf.loss(NET, rf.TwoGaussians(5, 0.5)), ValueError, "data has 5 features"),
        (lambda: rf.sgd(NET, POPULATIONS[0], 1, batch=None), TypeError, r"\.sample\(n\)"),
        (
            lambda: rf.loss(NET.replace(w=1e3 * NET.w), POPULATIONS[0]),
            TypeError,
            r"spread .*\.sample\(n\)",
        ),
        (lambda: rf.interaction(rf.Network.random(10**6, 4), POPULATIONS[0]), MemoryError, "GB"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()
