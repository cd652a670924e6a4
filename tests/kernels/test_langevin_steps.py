import numpy as np
import pytest
import rhoflow as rf
from reference import assert_close
from rhoflow import diffusion as df
from scipy import special, stats

K = np.array([[2.0, 0.5], [0.5, 1.0]])
MEANS = np.array([[1.0, 0.0], [-1.0, 2.0], [0.0, -1.0]])


def mixture(x):
    parts = [
        stats.multivariate_normal(m, s**2).logpdf(x)
        for m, s in zip(MEANS, [0.5, 1, 2], strict=True)
    ]
    return -special.logsumexp(parts, axis=0, b=np.array([[1], [2], [3]]) / 6)


EVEN = {
    df.Quadratic([1.0, 3.0]): lambda x: x**2 @ [0.5, 1.5],
    df.Quadratic(K): lambda x: (x @ K * x).sum(1) / 2,
    df.DoubleWell(): lambda x: (x**4 / 4 - x**2 / 2).sum(1),
    df.Cosine(0.7, 2.0): lambda x: -0.7 * np.cos(2 * x).sum(1),
    df.Gaussian(-2.0, 0.8): lambda x: -2 * np.exp(-(x**2).sum(1) / 1.28),
    df.Radial(lambda r: np.sqrt(1 + r * r)): lambda x: np.sqrt(1 + (x**2).sum(1)),
    df.Function(lambda x: np.log(1 + (x**2).sum(1))): lambda x: np.log(1 + (x**2).sum(1)),
    df.Quadratic() + df.Cosine() + df.Gaussian(): lambda x: (
        (x**2 / 2 - np.cos(x)).sum(1) + np.exp(-(x**2).sum(1) / 2)
    ),
}
POTENTIALS = EVEN | {
    df.Quadratic(2.0, [1, -1]): lambda x: ((x - [1, -1]) ** 2).sum(1),
    df.Polynomial([1, 2, 0, 3]): lambda x: (1 + 2 * x + 3 * x**3).sum(1),
    df.Polynomial({(0, 0): 1, (3, 1): 2.0, (0, 2): -1}): lambda x: (
        1 + 2 * x[:, 0] ** 3 * x[:, 1] - x[:, 1] ** 2
    ),
    df.GaussianMixture(MEANS, [0.5, 1, 2], [1, 2, 3]): mixture,
}


def gradient(function, x, h=1e-4):
    def central(step):
        return np.column_stack([function(x + e) - function(x - e) for e in step * np.eye(2)]) / (
            2 * step
        )

    return (4 * central(h) - central(2 * h)) / 3


def near(found, expected, dtype):
    assert_close(found, expected, dtype, 100 if dtype == np.float32 else 1e-8 / np.finfo(float).eps)


@pytest.mark.parametrize("potential", POTENTIALS, ids=lambda p: type(p).__name__)
def test_potentials_have_their_values_and_gradients(potential, dtype, rng):
    x = rng.normal(size=(1037, 2)).astype(dtype)
    near(potential(x), POTENTIALS[potential](x.astype(float)), dtype)
    near(potential.gradient(x), gradient(POTENTIALS[potential], x.astype(float)), dtype)


@pytest.mark.parametrize("interaction", EVEN, ids=lambda p: type(p).__name__)
@pytest.mark.parametrize("period", [None, 2 * np.pi, 5.0])
def test_a_step_with_an_interaction_is_the_sum_over_pairs(interaction, period, dtype, rng):
    x = rng.uniform(-2.4, 2.4, size=(37, 2)).astype(dtype)
    gaps = (x[:, None] - x).reshape(-1, 2).astype(float)
    gaps -= period * np.round(gaps / period) if period else 0
    expected = x - 0.01 * (x + gradient(EVEN[interaction], gaps).reshape(37, 37, 2).mean(axis=1))
    box = period and [(-period / 2, period / 2)]
    run = df.simulate(
        df.Energy(df.Quadratic(), interaction, temperature=0), x, 0.01, step=0.01, periodic=box
    )
    near(run.final, (expected + period / 2) % period - period / 2 if period else expected, dtype)
    near(run["energy"][0], (x**2).sum(1).mean() / 2 + EVEN[interaction](gaps).mean() / 2, dtype)
    near(run["mean"][0], x.mean(0), dtype)
    near(run["variance"][0], x.var(0), dtype)


def increments(count, dim, steps, seed, dtype=float):
    free = df.Energy(None, temperature=0.5)
    run = df.simulate(
        free, np.zeros((count, dim), dtype), steps, step=1, seed=seed, record=steps + 1, keep=True
    )
    return np.diff(run.states, axis=0).astype(float)


def test_the_noise_has_normal_moments_and_tails(dtype):
    g = increments(1_000_000, 3, 3, 0, dtype).ravel()
    for power, moment, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96), (6, 15, 10170)):
        assert abs((g**power).mean() - moment) < 4 * np.sqrt(variance / g.size)
    for level in (2, 3, 4, 4.5):
        expected = g.size * stats.norm.sf(level)
        assert max(abs((side * g > level).sum() - expected) for side in (1, -1)) < 4 * np.sqrt(
            expected
        )
    assert stats.kstest(g[:500_000], "norm").pvalue > 1e-3


def test_the_noise_is_independent_across_particles_axes_steps_and_seeds(dtype):
    g = np.concatenate([increments(100_000, 3, 5, seed, dtype) for seed in (0, 1)], axis=2)
    columns = g.transpose(1, 0, 2).reshape(50_000, -1)  # two neighbours, with all of their draws
    for values in (columns, columns**2):
        assert abs(np.corrcoef(values.T) - np.eye(60)).max() < 4.8 / np.sqrt(50_000)


@pytest.mark.parametrize("method", ["euler", "leimkuhler-matthews", "tamed", "mala"])
def test_the_path_ignores_threads_records_the_end_and_other_particles(method, dtype, rng):
    x, energy = rng.uniform(-1, 1, (5001, 3)).astype(dtype), df.Energy(df.DoubleWell())
    options = {"step": 0.1, "method": method, "seed": 3, "reflect": [(-1.5, 1.2)]}
    with rf.threads(1):
        whole = df.simulate(energy, x, 3.7, record=2, **options).final
    with rf.threads(3):
        longer = df.simulate(energy, x, 10, record=[0.1, 0.6, 3.7], keep=True, **options)
    assert (longer.states[-1] == whole).all()
    assert (df.simulate(energy, x[:7], 3.7, **options).final == whole[:7]).all()
    hosted = df.Energy(df.Function(df.DoubleWell().__call__, df.DoubleWell().gradient))
    assert (df.simulate(hosted, x[:70], 3.7, **options).final == whole[:70]).all()
