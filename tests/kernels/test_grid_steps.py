import numpy as np
import pytest
import rhoflow as rf
from hypothesis import given
from hypothesis import strategies as st
from rhoflow import diffusion as df
from scipy import linalg, special


def generator(grid, V, temperatures, force):
    """Scharfetter and Gummel's scheme as a dense matrix."""
    cells, A = np.arange(V.size).reshape(grid.shape), np.zeros((V.size, V.size))
    for axis, (h, tau) in enumerate(zip(grid.spacing, temperatures, strict=True)):
        faces = slice(None) if grid.periodic[axis] else slice(-1)
        low, high = (
            np.moveaxis(c, axis, 0)[faces].ravel() for c in (cells, np.roll(cells, -1, axis))
        )
        rise = (
            V[high] - V[low] - h * force(grid.points[low] + h / 2 * np.eye(grid.dim)[axis])[:, axis]
        )
        for start, end, r in ((low, high, rise), (high, low, -rise)):
            np.add.at(
                A,
                (end, start),
                (tau / special.exprel(r / tau) if tau else np.maximum(-r, 0)) / h**2,
            )
    return A - np.diag(A.sum(axis=0))


@pytest.mark.parametrize(
    ("shape", "periodic"),
    [
        ((2,), True),
        ((37,), False),
        ((16,), True),
        ((7, 9), (True, False)),
        ((5, 8), (False, True)),
        ((3, 4, 6), (True, False, True)),
        ((4, 3, 2), (False, True, False)),
    ],
)
@pytest.mark.parametrize("temperature", [(1.0, 1.0, 1.0), (0.02, 0.3, 0.0)])
@pytest.mark.parametrize("t", [0.003, 8.0])
def test_the_linear_flow_is_the_exponential_of_the_scheme(shape, periodic, temperature, t, rng):
    grid = df.Grid([(-2, 1.5)] * len(shape), shape, periodic=periodic)
    potential = df.DoubleWell(0.3)

    def force(x):
        return np.cos(np.roll(x, 1, axis=1))

    energy = df.Energy(potential, temperature=temperature[: grid.dim], force=force)
    start = rng.random(shape)
    A = generator(grid, potential(grid.points), energy.temperature, force)
    found = df.fokker_planck(energy, grid, start, t).final
    np.testing.assert_allclose(found.ravel(), linalg.expm(t * A) @ start.ravel(), atol=1e-11)


@given(
    st.integers(0, 10**6),
    st.sampled_from([(60,), (17, 13), (5, 6, 7)]),
    st.sampled_from([0.0, 1e-6, 0.03, 1.0]),
    st.booleans(),
    st.sampled_from([None, df.Gaussian(3.0, 0.3), df.Quadratic(2.0)]),
)
def test_mass_sign_and_free_energy_hold_on_random_potentials(
    seed, shape, temperature, periodic, interaction
):
    rng = np.random.default_rng(seed)
    grid = df.Grid([(2, 7)] * len(shape), shape, periodic=periodic)
    waves, heights = rng.normal(size=(grid.dim, 5)) * 2, rng.normal(size=5)
    energy = df.Energy(
        lambda x: np.sin(x @ waves) @ heights + x[:, 0], interaction, temperature=temperature
    )
    start = grid.density(rng.random(shape) * (rng.random(shape) < 0.3))
    run = df.fokker_planck(energy, grid, start, 0.5, tol=1e-4, record=6, keep=True)
    assert np.min(run.states) >= 0
    np.testing.assert_allclose(
        np.reshape(run.states, (6, -1)).sum(1) * grid.cell_volume, 1, atol=1e-13
    )
    assert np.diff(run["free_energy"]).max() <= (1e-4 if interaction else 1e-13)


def test_threads_do_not_change_a_bit():
    grid, energy = df.Grid([(-4, 4)] * 2, (150, 130)), df.Energy(df.DoubleWell())

    def ends():
        start = grid.gaussian(1, 0.5)
        return [
            df.fokker_planck(energy, grid, start, 0.3).final,
            df.jko(energy, grid, start, 0.02, step=0.02).final,
        ]

    with rf.threads(1):
        alone = ends()
    with rf.threads(3):
        assert np.array_equal(alone, ends())


@pytest.mark.parametrize("shape", [(11, 900), (5, 6, 300)])
def test_threads_with_fewer_rows_than_their_passes_span(shape, rng):
    grid = df.Grid([(-4, 4)] * len(shape), shape, periodic=True)
    energy, start = df.Energy(df.Cosine()), rng.random(shape)
    ends = []
    for count in (1, 3):
        with rf.threads(count):
            ends.append(df.fokker_planck(energy, grid, start, 0.02).final)
    assert np.array_equal(*ends)


@pytest.mark.parametrize(
    ("shape", "error"), [((1000,), 1e-4), ((90, 77), 1e-3), ((40, 41, 42), 2e-2)]
)
@pytest.mark.parametrize(("h", "tau"), [(0.01, 1.0), (0.5, 0.7), (0.3, 0.0)])
def test_one_jko_step_on_a_gaussian_is_known(shape, error, h, tau):
    grid, k, mean, s = df.Grid([(-5, 5)] * len(shape), shape), 1.5, 0.8, 0.7
    spread = (s + np.sqrt(s * s + 4 * h * tau * (1 + h * k))) / (2 * (1 + h * k))
    found = df.jko(
        df.Energy(df.Quadratic(k), temperature=tau), grid, grid.gaussian(mean, s), h, step=h
    ).final
    assert abs(found - grid.gaussian(mean / (1 + h * k), spread)).sum() * grid.cell_volume < error
    assert found.sum() * grid.cell_volume == pytest.approx(1, abs=1e-9)
