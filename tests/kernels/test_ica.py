import numpy as np
import pytest
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close
from rhoflow.ica import Online, amari_index, unmix


def mixed(rng, rows=5000, sources=4, channels=None):
    A = rng.normal(size=(channels or sources, sources))
    return rng.laplace(size=(rows, sources)) @ A.T + 3, A


def four_kinds(rng, rows=6000):
    t = np.arange(rows)
    return np.c_[
        np.sin(t / 7), np.sign(np.sin(t / 23)), rng.uniform(-1, 1, rows), rng.laplace(size=rows)
    ]


@pytest.mark.parametrize("sources", [1, 2, 3, 7, 17, 33])
def test_the_result_is_a_stationary_point_of_the_likelihood(sources, dtype, rng):
    X, A = mixed(rng, 5003, sources)
    X = X.astype(dtype)
    found = unmix(X, seed=0)
    y = (X - X.mean(axis=0, dtype=float)) @ found.unmixing.T
    assert found.converged
    assert abs(np.tanh(y).T @ y / 5003 - np.eye(sources)).max() < 1e-7
    assert amari_index(found.unmixing @ A) < 0.02
    assert_close(found(X), y, dtype, 1000)
    np.testing.assert_allclose(found.unmixing @ found.mixing, np.eye(sources), atol=1e-8)
    assert not found.gaussian.any()


@pytest.mark.parametrize("seed", range(4))
def test_the_default_separates_flat_and_peaked_sources(seed, rng):
    A = rng.normal(size=(4, 4))
    found = unmix(four_kinds(rng) @ A.T, seed=seed)
    assert (found.converged, found.peaked.sum()) == (True, 1)
    assert amari_index(found.unmixing @ A) < 0.02


def test_scale_makes_no_difference(rng):
    X = mixed(rng)[0]
    sources = unmix(X, seed=0)(X)
    for scale in (1e-12, 1e12, 1e200):
        np.testing.assert_allclose(unmix(scale * X, seed=0)(scale * X), sources, atol=1e-5)
    units = X * [1e-9, 1, 1e6, 1]
    assert amari_index(unmix(units, seed=0)(units).T @ np.linalg.pinv(sources.T)) < 1e-5


@pytest.mark.parametrize("flaw", ["average", "copy", "constant"])
def test_dependent_channels_reduce_the_rank(flaw, dtype, rng):
    X = mixed(rng)[0]
    extra = {"average": -X.sum(axis=1), "copy": X[:, 1], "constant": np.full(5000, 0.1)}[flaw]
    X = np.c_[X, extra].astype(dtype)
    with pytest.warns(UserWarning, match="5 channels have rank 4"):
        found = unmix(X, seed=0)
    assert found.converged
    np.testing.assert_allclose(found(X) @ found.mixing.T + found.mean, X, atol=1e-4)


def test_components_are_the_principal_ones(rng):
    X, A = mixed(rng, sources=3, channels=8)
    assert amari_index(unmix(X + 0.01 * rng.normal(size=X.shape), 3, seed=0).unmixing @ A) < 0.02


def test_gaussian_data_are_called_so_and_convergence_is_honest(rng):
    X = rng.normal(size=(4000, 6))
    found = unmix(X, seed=0)
    y = found(X)
    phi = np.where(found.peaked, np.tanh(y), y - np.tanh(y))
    assert found.gaussian.all()
    assert found.converged == (abs(phi.T @ y / 4000 - np.eye(6)).max() <= 1e-7)
    assert not unmix(mixed(rng)[0], seed=0, max_steps=2).converged


def test_threads_do_not_change_a_bit(rng):
    X = mixed(rng, 20_000)[0]
    with rf.threads(1):
        alone = unmix(X, seed=0).unmixing
    with rf.threads(3):
        assert (unmix(X, seed=0).unmixing == alone).all()


def test_the_online_rule_is_the_relative_gradient(rng):
    X, W = rng.laplace(size=(200, 3)), np.eye(3)
    for x in X:
        y = W @ x
        W = W + 0.01 * (np.eye(3) - np.outer(np.tanh(y), y)) @ W
    online = Online(3, 0.01, kind="super", center=False)
    for part in np.split(X, [1, 50]):
        online.update(part)
    assert_close(online.unmixing, W)


@given(st.integers(0, 10**6), st.floats(-8, 8))
def test_the_path_does_not_depend_on_the_mixing(seed, exponent):
    rng = np.random.default_rng(seed)
    S, start = four_kinds(rng, 500) + 1, np.eye(4) + 0.2 * rng.normal(size=(4, 4))
    A = np.linalg.qr(rng.normal(size=(4, 4)))[0] * np.geomspace(1, 100, 4) * 10**exponent
    plain, other = Online(start, 0.003), Online(start @ np.linalg.inv(A), 0.003)
    np.testing.assert_allclose(other.update(S @ A.T), plain.update(S), atol=1e-9)
    np.testing.assert_allclose(other.unmixing @ A, plain.unmixing, atol=1e-9)


def test_a_stream_is_separated_despite_an_outlier(rng):
    A, S = rng.normal(size=(4, 4)), four_kinds(rng, 80_000)
    S[100, 3] = 1e3
    online = Online(4)
    online.update(S @ A.T)
    assert amari_index(online.unmixing @ A) < 0.05


def test_the_index_runs_from_a_permutation_to_a_flat_matrix():
    assert amari_index([[0, -3], [2, 0]]) == amari_index([[5]]) == 0
    assert amari_index(np.ones((5, 5))) == 1
    assert amari_index([[1, 0.5], [0, 1]]) == 0.25


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.ones((9, 2)), "constant"), (np.eye(3, 50), "transposed"), ([[1, np.inf]] * 5, "finite")],
)
def test_misuse_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        unmix(X)


@pytest.mark.parametrize("seed", range(10))
def test_on_off_sources_are_separated(seed):
    rng = np.random.default_rng(seed)
    sources, mixing = rng.random((20_000, 3)) < 0.35, rng.normal(size=(3, 3))
    assert rf.ica.amari_index(rf.ica.unmix(sources @ mixing.T, seed=0).unmixing @ mixing) < 0.02


def test_a_channel_that_varies_by_rounding_alone_is_left_out(rng):
    X = np.c_[rng.laplace(size=(20_000, 3)) @ rng.normal(size=(3, 3)), np.full(20_000, 5.0)]
    X[3, 3] += 1e-5
    with pytest.warns(UserWarning, match="rank 3"):
        assert rf.ica.unmix(X.astype(np.float32), seed=0).converged
