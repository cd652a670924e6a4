"""A whole weight stands for as many copies of its row."""

import numpy as np
import pytest
import rhoflow as rf
from numpy.testing import assert_allclose, assert_array_equal
from rhoflow.estimators import TwoLayerClassifier, TwoLayerRegressor

RNG = np.random.default_rng(0)
X, Y, COUNTS = RNG.normal(size=(13, 3)), RNG.normal(size=13), RNG.integers(0, 4, 13)
ROWS = np.repeat(np.arange(13), COUNTS)


def final(run):
    return run.final(X)


QUANTITIES = {
    "loss": rf.loss,
    "velocity": rf.velocity,
    "potential": rf.potential,
    "interaction": rf.interaction,
    "first_variation": rf.first_variation,
    "sharpness": rf.sharpness,
    "natural_step": lambda net, data: rf.natural_step(net, data, damping=0.01),
    "sgd": lambda net, data: final(rf.sgd(net, data, 2, step=0.1, batch=None)),
    "flow": lambda net, data: final(rf.gradient_flow(net, data, 2, tol=1e-8)),
    "outer_flow": lambda net, data: final(
        rf.gradient_flow(net.replace(trainable="a"), data, 2, tol=1e-8)
    ),
    "kernel_flow": lambda net, data: final(rf.kernel_flow(net, data, 2, tol=1e-8)),
    "ridge": lambda net, data: final(rf.kernel_flow(net, data, np.inf, ridge=0.1, tol=1e-8)),
}


@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize(
    ("loss", "unit"), [("square", "relu"), ("softmax", "tanh"), ("square", rf.Radial(1.0))]
)
def test_whole_weights_equal_repeated_rows(quantity, loss, unit):
    y = np.arange(13) % 3 if loss == "softmax" else Y
    weighted = rf.Dataset(X, y, loss=loss, weights=COUNTS * 1e300)
    repeated = rf.Dataset(X[ROWS], y[ROWS], loss=loss)
    net = rf.Network.random(6, 3, unit, outputs=weighted.outputs, seed=0)
    measure = QUANTITIES[quantity]
    assert_allclose(measure(net, weighted), measure(net, repeated), atol=1e-7)


def test_a_split_keeps_each_rows_weight_and_scales_by_the_weights():
    data = rf.Dataset(X, np.arange(13.0), weights=COUNTS)
    train, test = data.split(seed=0, scale=True)
    for part in (train, test):
        assert_array_equal(part.weights, COUNTS[part.y.astype(int)])
    repeated = np.repeat(train.X, train.weights.astype(int), axis=0)
    assert_allclose([repeated.mean(axis=0), repeated.std(axis=0) - 1], 0, atol=1e-14)


def test_the_default_step_allows_for_one_heavy_row():
    inputs = np.random.default_rng(1).normal(size=(300, 3))
    data = rf.Dataset(inputs, np.sin(inputs[:, 0]), weights=np.r_[300, np.ones(299)])
    run = rf.sgd(rf.Network.random(30, 3, "relu", seed=0), data, 30, batch=1, seed=0)
    assert run.loss[-1] < 0.5 * run.loss[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], r"weights must have shape \(3,\)"),
        ([1, -2, 1], "weights must not be negative, but has -2 at row 1"),
        ([1, np.nan, 1], "weights"),
        ([0, 0, 0], "every weight is zero"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        rf.Dataset(X[:3], Y[:3], weights=weights)


def test_what_has_no_weighted_form_is_refused():
    data, model = rf.Dataset(X, Y, weights=np.eye(13)[0]), rf.InfiniteNetwork(3, "relu")
    with pytest.raises(ValueError, match="only weights of zero"):
        data.split(seed=0)
    with pytest.raises(ValueError, match="takes no weights"):
        rf.kernel_alignment(data)
    with pytest.raises(ValueError, match="with weights the flow has no limit in closed form"):
        rf.kernel_flow(model, data, np.inf)
    with pytest.raises(ValueError, match="without weights"):
        rf.kernel_flow(model, data, 1).final.variance(X)


@pytest.mark.parametrize("solver", ["sgd", "flow", "natural"])
def test_the_estimators_fit_the_weighted_mean_of_clashing_targets(solver):
    inputs, y = np.tile(X[:4], (2, 1)), np.repeat([0, 1], 4)
    weights = np.repeat([0.5, 1.5], 4)
    options = {"width": 20, "solver": solver, "penalty": 0.0, "random_state": 0}
    regressor = TwoLayerRegressor(**options).fit(inputs, y, sample_weight=weights)
    assert_allclose(regressor.predict(X[:4]), 0.75, atol=0.03)
    classifier = TwoLayerClassifier(**options).fit(inputs, y, sample_weight=weights)
    assert_allclose(classifier.predict_proba(X[:4])[:, 1], 0.75, atol=0.03)
