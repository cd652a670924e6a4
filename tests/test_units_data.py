"""Distances, scalings, estimators and statistical families, in other units."""

from functools import cache

import numpy as np
import pytest
import rhoflow as rf
from rhoflow import families
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from units import assert_close, in_any_units

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, 60, 3))
Y = np.sin(X[:, 0]) + X[:, 1]


def assignment(first, second):
    """W₂ by the Hungarian method, with each cloud repeated until both are equally long."""
    count = np.lcm(len(first), len(second))
    costs = cdist(*(np.repeat(x, count // len(x), axis=0) for x in (first, second)), "sqeuclidean")
    return np.sqrt(costs[linear_sum_assignment(costs)].mean())


@pytest.mark.parametrize("dim", [1, 3])
@in_any_units("length", "shift")
def test_distances_between_clouds(dim, length, shift):
    first, second = X[:, :dim], Z[:45, :dim]
    moved = length * (first + shift), length * (second + shift)
    assert_close(rf.wasserstein(*moved), assignment(*moved))
    assert_close(rf.sliced_wasserstein(*moved) / length, rf.sliced_wasserstein(first, second), 1e-6)


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize(("count", "copies"), [(49, 1), (29, 2), (19, 3)])
@in_any_units("near", "far")
def test_a_shared_distant_point_costs_nothing(dim, count, copies, near, far):
    first, second = near * X[:count, :dim], near * Z[: copies * count, :dim]
    point = np.full((1, dim), 10 * max(near, far))
    both = np.r_[first, point], np.r_[second, point.repeat(copies, axis=0)]
    expected = assignment(first, second) * np.sqrt(count / (count + 1))
    assert_close(rf.wasserstein(*both), expected)


@in_any_units("length", "mass")
def test_distances_between_networks_with_masses(length, mass):
    counts = np.array([1, 2, 3, 4])
    net = rf.Network(length * X[:4, 0], length * X[:4, 1:], mass=mass * counts)
    expected = assignment(X[:4].repeat(counts, axis=0), Z[:10])
    assert_close(rf.wasserstein(net, length * Z[:10]) / length, expected)


@in_any_units("length", "shift")
def test_a_scaled_split(length, shift):
    found, expected = (
        rf.Dataset(x, Y).split(seed=0, scale=True) for x in (length * (X + shift), X)
    )
    for part, plain in zip(found, expected, strict=True):
        assert_close(part.X, plain.X, 1e-6)


def nearly_constant(value, dtype):
    factors = np.exp(Z[:, 0]).astype(dtype)
    return factors * dtype(value) / factors


@pytest.mark.parametrize("made_in", [np.float32, np.float64])
@pytest.mark.parametrize("held_in", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0.1 * 2**-27, 0.1, -0.1 * 2**33])
def test_a_column_that_is_constant_but_for_rounding_is_only_centred(value, made_in, held_in):
    column = nearly_constant(value, made_in)
    assert np.ptp(column) > 0
    for part in rf.Dataset(np.c_[X, column].astype(held_in), Y).split(seed=0, scale=True):
        assert not part.X[:, -1].any()
        assert part.scaling[1][-1] == 1


def test_large_whole_numbers_that_differ_by_one_are_not_constant():
    train, _ = rf.Dataset(1e7 + (X > 0), Y).split(seed=0, scale=True)
    assert_close(train.X.std(axis=0), np.ones(3))


ESTIMATORS = {
    "kernel": lambda: rf.estimators.KernelLimitRegressor(),
    "sgd": lambda: rf.estimators.TwoLayerRegressor(8, "tanh", t=3, penalty=0.1, random_state=0),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@in_any_units("length", "height", "shift", drawn=2)
def test_regressors(name, length, height, shift):
    model = ESTIMATORS[name]().fit(length * (X + shift), height * (Y + shift))
    found = model.predict(length * (Z + shift)) / height - shift
    assert_close(found, ESTIMATORS[name]().fit(X, Y).predict(Z), 1e-4)


@in_any_units("length", "shift", drawn=2)
def test_the_classifier(length, shift):
    def probabilities(length, shift):
        model = rf.estimators.TwoLayerClassifier(8, "tanh", t=3, random_state=0)
        return model.fit(length * (X + shift), Y > 0).predict_proba(length * (Z + shift))

    assert_close(probabilities(length, shift), probabilities(1, 0), 1e-4)


@pytest.mark.parametrize("name", ESTIMATORS)
@in_any_units("value", drawn=2)
def test_estimators_ignore_a_constant_column_and_give_back_a_constant_target(name, value):
    column = nearly_constant(0.1 * value, np.float64)
    rows = np.c_[X, column]
    found = ESTIMATORS[name]().fit(rows, Y).predict(rows.astype(np.float32))
    assert_close(found, ESTIMATORS[name]().fit(np.c_[X, 0 * Y], Y).predict(np.c_[X, 0 * Y]), 1e-4)
    assert_close(ESTIMATORS[name]().fit(X, column).predict(Z), column, 1e-14)


def gaussian_score(theta, x):
    z = (x - theta[0]) / theta[1]
    return np.column_stack([z, z**2 - 1]) / theta[1]


FAMILIES = {
    "built in": families.Gaussian(),
    "own": families.Family(
        gaussian_score,
        fisher=lambda theta: np.diag([1, 2]) / theta[1] ** 2,
        valid=lambda theta: theta[1] > 0,
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
@in_any_units("length", "shift")
def test_a_family_and_its_online_estimate(name, length, shift):
    def results(length, shift):
        family, x, origin = FAMILIES[name], length * (Y + shift), np.array([shift, 0])
        theta = length * (origin + np.array([3.0, 0.5]))
        run = families.estimate(family, x, theta, record=2)
        return (
            family.score(theta, x) * length,
            family.fisher(theta) * length**2,
            family.natural(theta, np.ones(2) / length) / length,
            run.final / length - origin,
            run["error"] / length,
        )

    for found, expected in zip(results(length, shift), results(1, 0), strict=True):
        assert_close(found, expected, 1e-5)


@in_any_units("length")
def test_a_gaussian_with_axes_in_unlike_units(length):
    family, units = families.Gaussian(3), np.array([length, 1, 1 / length])
    of_theta = np.r_[units, units[np.tril_indices(3)[0]]]
    plain = family.parameters(X[0], np.cov(X[:6].T))
    theta = family.parameters(units * X[0], np.cov((units * X[:6]).T))
    assert_close(theta / of_theta, plain)
    assert_close(family.natural(theta, 1 / of_theta) / of_theta, family.natural(plain, np.ones(9)))
    found = families.estimate(family, units * Z, theta, record=2).final
    assert_close(found / of_theta, families.estimate(family, Z, plain, record=2).final, 1e-8)


@cache
def descended(name, length, time, shift):
    origin = np.array([shift, 0])

    def loss(theta):
        """KL(N(μ, σ²) ‖ N(2, 1)), in the plain units."""
        mean, std = theta / length - origin
        return (((mean - 2) ** 2 + std**2) / 2 - np.log(std)) / time

    start = length * (origin + np.array([0.0, 0.3]))
    return families.descend(FAMILIES[name], loss, start, 3 * time, record=2).final / length - origin


@pytest.mark.parametrize("name", FAMILIES)
@in_any_units("length", "time", drawn=2)
def test_descent_on_a_family(name, length, time):
    assert_close(descended(name, length, time, 0), descended(name, 1, 1, 0), 1e-7)


@in_any_units("shift", drawn=2)
def test_descent_far_from_the_origin(shift):
    assert_close(descended("built in", 1, 1, shift), descended("built in", 1, 1, 0), 1e-5)
