"""The network estimators on data that come in pieces."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rhoflow.estimators import TwoLayerClassifier, TwoLayerRegressor
from rhoflow.interop.estimators.scaling import Summary

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 4))
Y, LABELS = np.sin(X[:, 0]) + X[:, 1] * X[:, 2], np.where(X[:, 0] * X[:, 1] > 0, "same", "other")


def streamed(estimator, X, y, size, **more):
    for first in range(0, len(X), size):
        estimator.partial_fit(X[first : first + size], y[first : first + size], **more)
    return estimator


@given(st.integers(1, 39), st.integers(-100, 100), st.booleans())
def test_merged_statistics_are_those_of_all_the_rows(cut, exponent, weighted):
    values = (X[:40] + 3) * 10.0**exponent
    weights = np.abs(X[40:80, 0]) if weighted else np.ones(40)
    merged = Summary.of(values[cut:], weights[cut:]).after(Summary.of(values[:cut], weights[:cut]))
    mean = np.average(values, 0, weights)
    assert_allclose(merged.mean, mean, rtol=1e-13)
    assert_allclose(merged.std**2, np.average((values - mean) ** 2, 0, weights), rtol=1e-12)
    assert_array_equal(merged.ends, [values.min(axis=0), values.max(axis=0)])


def test_whole_batches_take_the_steps_of_a_plain_loop_of_adam():
    regressor = TwoLayerRegressor(6, "tanh", output_scale=2.0, penalty=0.5, random_state=0)
    regressor.set_params(t=1.0).fit(X[:20], Y[:20])
    theta, mean, square = regressor.network_.theta, 0, 0
    inputs = np.column_stack([regressor.scaling_.applied(X[:20]), np.ones(20)])
    targets = regressor.target_scaling_.applied(Y[:20])
    for k in range(10, 15):
        regressor.partial_fit(X[:20], Y[:20])
        values = np.tanh(inputs @ theta[:, 1:].T)
        u = (targets - 2 * values @ theta[:, 0] / 6) / (2 * 20)
        inner = (u[:, None] * theta[:, 0] * (1 - values**2)).T @ inputs
        decay = 0.5 * 6 / (20 * (k - 8) * 4) * np.array([1, 4, 4, 4, 4, 1])
        v = np.column_stack([u @ values, inner]) - decay * theta
        mean, square = 0.9 * mean + 0.1 * v, 0.99 * square + 0.01 * v**2
        direction = mean / (1 - 0.9 ** (k + 1)) / (np.sqrt(square / (1 - 0.99 ** (k + 1))) + 1e-8)
        theta = theta + 0.1 / np.sqrt(1 + k / 100) * np.array([1, *[0.5] * 4, 1]) * direction
    assert_allclose(regressor.network_.theta, theta, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_stream_is_learnt_in_any_units_even_if_it_begins_with_one_row(unit):
    inputs, targets = (X + 5) * unit, (Y - 7) / unit
    regressor = TwoLayerRegressor(random_state=0).partial_fit(inputs[:1], targets[:1])
    streamed(regressor, inputs[1:2500], targets[1:2500], 16)
    assert regressor.score(inputs[2500:], targets[2500:]) > 0.9


def test_a_classifier_meets_its_classes_late_and_goes_on_after_a_pickle():
    classifier, first = TwoLayerClassifier(random_state=0), np.flatnonzero(LABELS == "same")[:8]
    classifier.partial_fit(X[first], LABELS[first], classes=["same", "other", "never"])
    copy = pickle.loads(pickle.dumps(classifier))
    for each in (classifier, copy):
        streamed(each, X[:2500], LABELS[:2500], 25)
    assert_array_equal(copy.predict_proba(X), classifier.predict_proba(X))
    assert classifier.score(X[2500:], LABELS[2500:]) > 0.9


def test_misuse_is_named_and_leaves_the_fit_as_it_was():
    assert not hasattr(TwoLayerRegressor(solver="flow"), "partial_fit")
    with pytest.raises(ValueError, match="needs classes"):
        TwoLayerClassifier().partial_fit(X, LABELS)
    classifier = TwoLayerClassifier(4).partial_fit(X[:9], LABELS[:9], classes=["same", "other"])
    before = classifier.predict_proba(X)
    with pytest.raises(ValueError, match="label 'new'"):
        classifier.partial_fit(X[:1], ["new"])
    with pytest.raises(ValueError, match="classes must stay"):
        classifier.partial_fit(X[:1], ["same"], classes=["same", "new"])
    assert_array_equal(classifier.predict_proba(X), before)
    with pytest.raises(ValueError, match=r"shape \(2,\), but had \(\)"):
        TwoLayerRegressor(4).partial_fit(X, Y).partial_fit(X, X[:, :2])
