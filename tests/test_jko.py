import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rhoflow import diffusion as df

LINE, PLANE = df.Grid([(-4, 4)], 800), df.Grid([(-4, 4)] * 2, 64)
RING = df.Grid([(-np.pi, np.pi)], 128, periodic=True)


def l1(grid, first, second):
    return abs(first - second).sum() * grid.cell_volume


@pytest.mark.parametrize(
    ("grid", "energy"),
    [
        (LINE, df.Energy(df.DoubleWell(), temperature=0.25)),
        (
            LINE,
            df.Energy(df.DoubleWell(), df.Gaussian(2.0, 0.5), temperature=lambda t: 1 / (1 + t)),
        ),
        (df.Grid([(-2.5, 2.5)] * 2, 64), df.Energy(df.DoubleWell(), df.Quadratic())),
        (RING, df.Energy(df.Cosine(-1.0), df.Cosine(), temperature=0.5)),
    ],
    ids=["line", "interacting", "plane", "ring"],
)
def test_steps_approach_the_equation_at_first_order(grid, energy):
    start = grid.gaussian(1, 0.4)
    exact = df.fokker_planck(energy, grid, start, 0.8, tol=1e-5, record=2).final
    errors = [l1(grid, df.jko(energy, grid, start, 0.8, step=h).final, exact) for h in (0.1, 0.05)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("grid", [LINE, PLANE], ids=["line", "plane"])
def test_a_cold_shift_far_below_a_cell_adds_no_blur(grid):
    energy = df.Energy(df.Polynomial([0, -1]), temperature=0)
    run = df.jko(energy, grid, grid.gaussian(-0.5, 0.5), 0.2, step=0.002)
    np.testing.assert_allclose(run["mean"][-1], -0.3, atol=1e-4)
    np.testing.assert_allclose(run["variance"][-1], 0.25, atol=1e-4)


@pytest.mark.parametrize(("grid", "error"), [(LINE, 2e-4), (PLANE, 1e-5)], ids=["line", "plane"])
def test_long_steps_end_at_the_gibbs_state(grid, error):
    energy = df.Energy(df.DoubleWell(0.2), temperature=0.5)
    final = df.jko(energy, grid, grid.gaussian(2, 0.2), 200, step=10).final
    assert l1(grid, final, df.stationary(energy, grid)) < error


def test_a_barrier_with_next_to_no_mass_is_crossed_at_the_right_rate():
    energy, grid = df.Energy(df.DoubleWell(), temperature=0.025), df.Grid([(-2, 2)], 800)
    gap = df.spectral_gap(energy, grid)
    means = df.jko(energy, grid, grid.gaussian(1, 0.1), 100, step=0.05, record=[50, 100])["mean"][
        :, 0
    ]
    assert np.log(means[0] / means[1]) / 50 == pytest.approx(gap, rel=0.03)


@given(
    st.integers(0, 10**6),
    st.sampled_from([(300,), (24, 20)]),
    st.sampled_from([0.0, 0.01, 1.0]),
    st.sampled_from([1e-3, 0.05, 1.0]),
)
def test_rough_starts_in_random_potentials_go_downhill(seed, shape, temperature, h):
    rng, grid = np.random.default_rng(seed), df.Grid([(2, 7)] * len(shape), shape)
    waves, heights = rng.normal(size=(grid.dim, 4)), rng.normal(size=4)
    energy = df.Energy(lambda x: np.sin(x @ waves) @ heights, temperature=temperature)
    start = grid.density(
        lambda x: np.sin(x @ waves * 3).sum(1) > np.median(np.sin(x @ waves * 3).sum(1))
    )
    run = df.jko(energy, grid, start, 4 * h, step=h, keep=True)
    assert np.min(run.states) >= 0
    np.testing.assert_allclose(
        np.reshape(run.states, (5, -1)).sum(1) * grid.cell_volume, 1, atol=1e-9
    )
    assert np.diff(run["free_energy"]).max() < 1e-4


def test_a_step_beats_its_neighbours_in_the_proximal_objective():
    energy = df.Energy(df.DoubleWell(), df.Gaussian(), temperature=0.3)
    start = LINE.density(lambda x: abs(x - 1) < 0.5)

    def objective(density):
        return (
            df.free_energy(energy, LINE, density) + df.wasserstein(LINE, density, start) ** 2 / 0.6
        )

    found = df.jko(energy, LINE, start, 0.3, step=0.3).final
    for k in range(1, 6):
        for size in (0.03, -0.03):
            assert objective(
                LINE.density(found * np.exp(size * np.sin(k * LINE.axes[0])))
            ) > objective(found)


@pytest.mark.parametrize("grid", [LINE, PLANE], ids=["line", "plane"])
def test_gaussians_have_the_known_distance_and_geodesic(grid):
    first, second = grid.gaussian(-1, 0.4), grid.gaussian(0.5, 0.7)
    assert df.wasserstein(grid, first, second) == pytest.approx(
        np.sqrt(grid.dim * (2.25 + 0.09)), abs=1e-4
    )
    assert df.wasserstein(grid, first, first) < 1e-5
    shares = np.linspace(0, 1, 5)
    for s, density in zip(shares, df.interpolate(grid, first, second, shares), strict=True):
        assert l1(grid, density, grid.gaussian(-1 + 1.5 * s, 0.4 + 0.3 * s)) < (
            1e-3 if grid.dim == 1 else 0.02
        )


def test_a_convex_potential_is_displacement_convex_and_a_double_well_is_not():
    path = df.interpolate(
        LINE,
        LINE.gaussian(-1, 0.2),
        LINE.density(lambda x: abs(x - 1) < 0.4),
        np.linspace(0, 1, 11),
    )
    for potential, convex in ((df.Quadratic(), True), (df.DoubleWell(), False)):
        energies = [
            df.free_energy(df.Energy(potential, temperature=0.1), LINE, density) for density in path
        ]
        assert (np.diff(energies, 2).min() > 0) == convex


def test_oblong_cells_are_right_or_refused():
    oblong = df.Grid([(-4, 4), (-2, 2)], (48, 96))
    assert df.wasserstein(
        oblong, oblong.gaussian(0, 0.3), oblong.gaussian(0, [0.3, 0.4])
    ) == pytest.approx(0.1, rel=0.01)
    with pytest.raises(ValueError, match=r"shape \(192, 96\)"):
        df.jko(df.Energy(None), oblong, oblong.gaussian(0, [0.5, 0.08]), 0.01, step=0.01)


def test_on_a_ring_mass_takes_the_short_way():
    first, second = RING.gaussian(2.8, 0.2), RING.gaussian(-2.8, 0.2)
    assert df.wasserstein(RING, first, second) == pytest.approx(2 * np.pi - 5.6, abs=1e-4)
    assert l1(RING, df.interpolate(RING, first, second, 0.5), RING.gaussian(np.pi, 0.2)) < 0.01
