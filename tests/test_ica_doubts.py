"""ICA says when it has not separated, makes no source of rounding, and takes any units."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rhoflow.estimators import NaturalICA
from rhoflow.ica import Online, amari_index, unmix

POWERS = st.integers(-9, 9).map(lambda exponent: 10.0**exponent)
SOURCES = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "on/off": lambda rng, shape: 1.0 * (rng.random(shape) < 0.35),
    "laplace": lambda rng, shape: rng.laplace(size=shape),
}


@pytest.mark.parametrize("count", [2, 3, 12])
@pytest.mark.parametrize(
    ("law", "right", "wrong"),
    [("uniform", "sub", "super"), ("on/off", "sub", "super"), ("laplace", "super", "sub")],
)
def test_a_wrong_kind_is_not_called_converged(law, right, wrong, count, rng):
    A = rng.normal(size=(count, count))
    X = SOURCES[law](rng, (4000, count)) @ A.T
    with pytest.warns(UserWarning, match=f"not {wrong}-Gaussian"):
        found = unmix(X, kind=wrong, seed=0)
    assert not found.converged
    assert amari_index(found.unmixing @ A) > 0.1
    assert unmix(X, kind=right, seed=0).converged


def test_the_estimator_names_the_wrong_kind_and_not_its_iterations(rng):
    with pytest.warns(UserWarning, match="take kind='auto'"):
        NaturalICA(kind="super", random_state=0).fit(rng.random((3000, 2)) @ [[1, 2], [1, -1]])


ROUNDINGS = {
    "two decimals": lambda X: X.round(2),
    "four decimals": lambda X: X.round(4),
    "float32": lambda X: X.round(2).astype(np.float32),
    "a converter's counts, in volts": lambda X: np.round(X * 37) * 1.95e-7 + 0.3,
    "four digits": lambda X: np.char.mod("%.4g", X).astype(float),
    "before the reference too": lambda X: referenced(X.round(2) + 0.01 * (X > 1)).round(2),
}


def referenced(X):
    return X - X.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("rows", "channels"), [(300, 4), (3000, 12)])
def test_rounding_is_not_a_source(rounding, rows, channels, rng):
    A = np.linalg.qr(rng.normal(size=(channels, channels)))[0]
    X = rng.laplace(size=(rows, channels)) @ A.T
    with pytest.warns(UserWarning, match=f"have rank {channels - 1}"):
        assert unmix(ROUNDINGS[rounding](referenced(X)), seed=0).rank == channels - 1


@pytest.mark.parametrize("weak", ["faint", "spikes", "on/off"])
def test_a_weak_source_above_the_rounding_is_kept(weak, rng):
    S = rng.laplace(size=(20_000, 3))
    S[:, 2] = {
        "faint": 0.01 * S[:, 2],
        "spikes": 0.2 * (np.arange(20_000) % 5000 == 4321),
        "on/off": rng.random(20_000) < 0.002,
    }[weak]
    if weak == "on/off":
        S[:, :2] = rng.random((20_000, 2)) < 0.4
    assert unmix((S @ [[1, 1, 0], [0, 1, 1], [1, 0, 0]]).round(2), seed=0).rank == 3


@settings(max_examples=20)
@given(st.lists(POWERS, min_size=3, max_size=3), st.sampled_from([0, 1, -1e9, 1e9]))
def test_sources_do_not_depend_on_the_channels_units(units, origin):
    rng = np.random.default_rng(0)
    X = np.c_[rng.laplace(size=(2000, 2)), rng.random(2000)] @ rng.normal(size=(3, 3))
    plain, other = unmix(X, seed=0), unmix((X + origin) * units, seed=0)
    assert other.converged
    # The order and the signs go by the channels' own units.
    turn = np.abs(other.unmixing * units @ plain.mixing)
    np.testing.assert_allclose(turn, np.eye(3)[turn.argmax(axis=1)], atol=1e-5)
    sources = np.abs(other((X + origin) * units))
    np.testing.assert_allclose(sources, np.abs(plain(X))[:, turn.argmax(axis=1)], atol=1e-4)


@settings(max_examples=20)
@given(
    st.lists(POWERS, min_size=3, max_size=3), st.sampled_from([0, 1e9]), st.sampled_from([1, 500])
)
def test_a_stream_is_separated_in_any_units(units, origin, first):
    rng = np.random.default_rng(0)
    A = np.eye(3) + 0.4 * rng.normal(size=(3, 3))
    X, stream = (rng.laplace(size=(15_000, 3)) @ A.T + origin) * units, Online(3)
    for part in np.split(X, [first, 2 * first]):
        stream.update(part)
    assert amari_index(stream.unmixing * units @ A) < 0.06


@given(POWERS)
def test_the_index_has_no_unit(unit):
    assert amari_index(unit * np.array([[1, 0.5], [0, 1]])) == pytest.approx(0.25)
