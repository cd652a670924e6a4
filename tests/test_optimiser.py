"""Natural gradient without an end time."""

import numpy as np
import pytest
import rhoflow as rf
from reference import assert_close, problem
from rhoflow.natural import levenberg_marquardt as optimiser


@pytest.mark.parametrize("scale", [1.0, 100.0])
@pytest.mark.parametrize("on_population", [False, True])
def test_the_optimiser_fits_a_teacher_with_no_tuning(scale, on_population):
    law = rf.GaussianTeacher(rf.Network.random(2, 4, "erf", alpha=scale, seed=1))
    run = rf.natural_gradient(
        rf.Network.random(6, 4, "erf", seed=0), law if on_population else law.sample(300, seed=0)
    )
    assert run.stats["converged"]
    assert run.times.tolist() == list(range(run.stats["steps"] + 1))
    assert (np.diff(run.loss) < 0).all()
    assert run.loss[-1] < 1e-9 * scale**2


def test_the_optimiser_is_honest_and_finite_at_singular_points():
    net, data = problem(4, 200, 3)
    short = rf.natural_gradient(net, data, max_steps=2)
    assert (short.stats["converged"], short.stats["steps"]) == (False, 2)
    assert "not converged" in repr(short)
    for theta in (0 * net.theta, np.tile(net.theta[0], (4, 1)), net.theta * [0, 1, 1, 1, 1]):
        run = rf.natural_gradient(
            net.replace(theta=theta), data, damping=0.0, max_steps=30, record=2
        )
        assert np.isfinite(run.final.theta).all()
        assert run.loss[-1] == rf.loss(run.final, data) <= run.loss[0]


def test_the_generalisation_error_is_p_over_two_n():
    teacher = rf.Network([2.0], [[1.0, -0.5, 0.3]], activation="erf")
    law, gaps = rf.GaussianTeacher(teacher, noise=0.3), []
    for seed in range(300):
        data = law.sample(400, seed=seed)
        fitted = rf.natural_gradient(teacher, data, record=2).final
        gaps.append([rf.loss(fitted, law) - 0.045, rf.loss(teacher, data) - rf.loss(fitted, data)])
    np.testing.assert_allclose(np.mean(gaps, axis=0) / 0.09, 4 / 800, rtol=0.15)


def test_the_optimiser_does_not_stop_on_a_slope_that_a_large_column_or_offset_hides(rng):
    X = rng.normal(size=(200, 3))
    linear = rf.Network.random(64, 3, bias=True, seed=0, trainable=["a"])
    for net, data in (
        (linear, rf.Dataset(X * [1e5, 1, 1], X[:, 1])),
        (rf.Network.random(16, 3, "tanh", bias=True, seed=0), rf.Dataset(X, X[:, 1] + 1e6)),
    ):
        run = rf.natural_gradient(net, data, record=2)
        assert run.loss[-1] < 1e-3 or not run.stats["converged"]
    assert rf.natural_gradient(linear, rf.Dataset(X, np.sin(9 * X[:, 0]))).stats["converged"]
    coarse = rf.Network.random(8, 3, "tanh", seed=0, alpha=1e6, centered=True, dtype=np.float32)
    assert not rf.natural_gradient(coarse, rf.Dataset(X[:12], X[:12, 0])).stats["converged"]


@pytest.mark.parametrize(("loss", "outputs"), [("square", None), ("softmax", 3)])
@pytest.mark.parametrize("trainable", ["awb", "a", "w", "ab"])
def test_its_first_step_is_the_natural_step(loss, outputs, trainable, rng, monkeypatch):
    monkeypatch.setattr(optimiser, "_MOST_SECANTS", 1)
    net, data = problem(5, 200, 3, loss=loss, outputs=outputs, alpha=2.0, trainable=trainable)
    # With a of size 1, the optimiser keeps its units.
    net = net.replace(a=np.sign(net.a), mass=rng.uniform(0.05, 0.3, 5))
    run = rf.natural_gradient(net, data, damping=1.0, max_steps=1)
    assert run.stats["route"] == "parameters"
    assert_close(run.final.theta - net.theta, rf.natural_step(net, data, damping=1.0), ulps=1e4)


def test_secants_find_the_least_squares_that_a_thinned_and_damped_matrix_misses():
    net, data = problem(4, 5000, 3, alpha=3.0, trainable="a")
    features = np.tanh(data.X @ net.w.T + net.b) * 3 / 4
    run = rf.natural_gradient(net, data, damping=1.0, max_steps=1)
    np.testing.assert_allclose(run.final.a, np.linalg.lstsq(features, data.y)[0], atol=1e-5)


def test_a_column_that_only_one_row_has_is_fitted(rng):
    X = rng.normal(size=(4000, 3)) * [1, 1, 0]
    X[7, 2] = 30
    net = rf.Network.random(3, 3, "linear", seed=0)
    run = rf.natural_gradient(net, rf.Dataset(X, X.sum(axis=1)))
    assert run.stats["converged"]
    assert run.loss[-1] < 1e-9


@pytest.mark.parametrize("activation", ["relu", np.arctan])
def test_it_gives_the_same_bits_on_any_number_of_threads(activation):
    net, data = problem(40, 3000, 3, activation)
    with rf.threads(1):
        alone = rf.natural_gradient(net, data, max_steps=4)
    assert (np.diff(alone.loss) < 0).all()
    with rf.threads(3):
        assert (rf.natural_gradient(net, data, max_steps=4).final.theta == alone.final.theta).all()
