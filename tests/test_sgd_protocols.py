"""`steps`, batch reuse, dropout, noise, giant steps and the step that a blow-up advises."""

import re

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import assert_same
from reference import problem

NET, DATA = problem()
TEACHER = rf.GaussianTeacher(NET)


@pytest.mark.parametrize("step", [None, 0.03])
@pytest.mark.parametrize("steps", [0, 1, 37])
def test_steps_stand_for_an_end_time(steps, step):
    run = rf.sgd(NET, DATA, steps=steps, step=step, seed=0)
    step = run.stats["step"]
    assert run.stats["steps"] == steps
    assert_same(run, rf.sgd(NET, DATA, steps * step, step=step, seed=0))


def test_a_run_of_steps_resumes_by_steps(path):
    options = {"step": 0.25, "batch": 8, "seed": 0}
    whole = rf.sgd(NET, DATA, steps=20, record=[0, 2, 5], **options)
    first = rf.sgd(NET, DATA, steps=8, record=[0, 2], checkpoint=path, **options)
    assert_same(first.resume(20), whole)
    assert_same(rf.load(path).resume(steps=20), whole)
    assert_same(rf.sgd(NET, DATA, steps=20, record=[0, 2, 5], checkpoint=path, **options), whole)


@pytest.mark.parametrize("batch", [1, 70_000])
def test_a_population_s_batches_are_reused_in_their_usual_order(batch):
    """Under the correlation loss, the velocity of a linear unit's w depends on the batch alone."""
    net = rf.Network([1.0], np.zeros((1, 3)), activation="linear", trainable=["w"])
    data = rf.Sampler(lambda rng, n: (rng.normal(size=(n, 3)), np.ones(n)), 3, loss="correlation")
    options = {"step": 1, "batch": batch, "seed": 0, "observe": {"w": lambda net: net.w[0]}}
    fresh = np.diff(rf.sgd(net, data, steps=5, record=6, **options)["w"], axis=0)
    reused = rf.sgd(net, data, steps=7, reuse=3, record=8, **options).resume(15, record=16)
    np.testing.assert_allclose(np.diff(reused["w"], axis=0), fresh.repeat(3, axis=0), atol=1e-14)


@pytest.mark.parametrize("activation", ["tanh", np.cos, rf.Radial(2.0)])
def test_dropout_descends_the_loss_plus_its_known_penalty(activation):
    """The mean loss gains (1 − p)/(2p) Σ (α m a)² E σ², where p is the probability of keeping."""
    net, data = problem(4, 5, 2, activation, bias=False, alpha=2.0)
    keep, nudge = 0.7, 1e-5

    def mean_loss(theta):
        moved = net.replace(theta=theta)
        terms = net.alpha * net.mass * moved.a * moved.unit_values(data.X)
        return rf.loss(moved, data) + (1 - keep) / (2 * keep) * np.square(terms).sum(1).mean()

    nudges = nudge * np.eye(net.theta.size).reshape(-1, *net.theta.shape)
    slopes = [(mean_loss(net.theta + e) - mean_loss(net.theta - e)) / (2 * nudge) for e in nudges]
    expected = -np.reshape(slopes, net.theta.shape) * net.width / net.alpha**2
    options = {"batch": 2_000_000, "order": "cyclic", "dropout": 1 - keep, "seed": 0}
    found = rf.sgd(net, data, steps=1, step=1, **options).final.theta - net.theta
    assert abs(found - expected).max() < 0.01 * abs(expected).max()
    assert abs(rf.velocity(net, data) - expected).max() > 0.1 * abs(expected).max()


def test_weight_noise_leaves_a_known_variance_in_a_well():
    step, k, noise, count = 0.2, 3.0, 0.5, 20_000
    square = rf.Polynomial([0, 0, 1])
    net = rf.Network(np.ones(count), np.zeros((count, 1)), activation=square, trainable=["w"])
    data = rf.Dataset([[1.0]], [-k / 2], loss="correlation")
    run = rf.sgd(net, data, steps=20, step=step, weight_noise=noise, seed=0, record=2)
    assert run.final.w.var() == pytest.approx(step * k * noise**2 / (2 - step * k), rel=0.04)


def test_label_noise_leaves_a_known_variance():
    """Each output's a is a running mean of its noisy label."""
    step, noise, outputs = 0.3, 0.5, 20_000
    net = rf.Network(np.zeros((1, outputs)), [[1.0]], activation="linear", trainable=["a"])
    data = rf.Dataset([[1.0]], np.zeros((1, outputs)))
    run = rf.sgd(net, data, steps=20, step=step, label_noise=noise, seed=0, record=2)
    assert run.final.a.var() == pytest.approx(step * noise**2 / (2 - step), rel=0.04)


@pytest.mark.parametrize("data", [DATA, TEACHER])
def test_one_giant_step_is_no_error_but_several_are(data):
    net, options = NET.replace(activation="relu"), {"step": 1e4, "batch": 21, "seed": 0}
    run = rf.sgd(net, data, steps=1, **options)
    assert run.loss[-1] > 1e6 * run.loss[0]
    with pytest.raises(rf.DivergenceError):
        run.resume(3)


def test_small_steps_may_follow_a_giant_one():
    net, data = problem(activation="relu", trainable=["a"])
    options = {"step": 0.01, "batch": None, "schedule": lambda t: np.where(t == 0, 1e7, 1)}
    run = rf.sgd(net, data, steps=10, **options)
    assert 1e4 * run.loss[0] < run.loss[-1] < run.loss[1]


def modular_addition(prime, width):
    pairs = np.random.default_rng(0).permutation(prime**2)[: prime**2 // 2]
    first, second, one_hot = pairs // prime, pairs % prime, np.eye(prime)
    data = rf.Dataset(np.c_[one_hot[first], one_hot[second]], one_hot[(first + second) % prime])
    square = rf.Polynomial([0, 0, 1])
    return rf.Network.random(width, 2 * prime, square, outputs=prime, seed=0), data


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (modular_addition(11, 40), {"batch": None}),
        (problem(30, 40, 5, "relu"), {"batch": 4}),
        (problem(30, 40, 5, "relu"), {"batch": None, "optimizer": rf.Momentum()}),
    ],
)
@pytest.mark.parametrize("failed", [300, 1e6])
def test_the_advised_step_is_stable_and_within_a_factor_of_four_of_the_edge(task, options, failed):
    def train(step):
        return rf.sgd(*task, steps=1000, step=step, seed=0, record=2, **options)

    with pytest.raises(rf.DivergenceError) as caught:
        train(failed)
    advised = float(re.search(r"try step=(\S+)\.", str(caught.value))[1])
    run = train(advised)
    assert run.loss[-1] < run.loss[0]
    # Past the edge there are islands where enough ReLU units die for the run to end calm.
    with pytest.raises(rf.DivergenceError):
        [train(factor * advised) for factor in (3, 3.5, 4)]


UNIT = NET.replace(b=None, activation=rf.Unit(np.inner, lambda x, w: x[:, None] + 0 * w))


@pytest.mark.parametrize(
    ("task", "options", "error", "message"),
    [
        ((NET, DATA), {"steps": None}, TypeError, "t=None and steps=None"),
        ((NET, DATA, 1), {}, TypeError, "t=1 and steps=3"),
        ((NET, DATA), {"steps": 2.5}, TypeError, "steps"),
        ((NET, DATA), {"steps": -1}, ValueError, "steps"),
        ((NET, DATA), {"reuse": 0}, ValueError, "reuse"),
        ((NET, DATA), {"dropout": 1}, ValueError, "dropout must be below 1"),
        ((NET, DATA), {"clip": 0}, ValueError, "clip"),
        ((NET, DATA), {"weight_noise": -1}, ValueError, "weight_noise"),
        (problem(loss="logistic"), {"label_noise": 0.1}, ValueError, "label_noise .* logistic"),
        ((UNIT, DATA), {"dropout": 0.1}, ValueError, "dropout .* Unit"),
        ((UNIT, DATA), {"weight_noise": 0.1}, ValueError, "weight_noise .* Unit"),
    ],
)
def test_misuse_is_refused_by_name(task, options, error, message):
    with pytest.raises(error, match=message):
        rf.sgd(*task, **{"steps": 3} | options)


def test_a_unit_in_python_takes_the_options_that_add_no_noise():
    options = {"steps": 6, "step": 0.1, "batch": 4, "seed": 0, "reuse": 2, "clip": 0.5}
    found, expected = (
        rf.sgd(net, DATA, optimizer=rf.SAM(0.1, rf.Muon()), **options).final.theta
        for net in (UNIT, UNIT.replace(activation="linear"))
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
