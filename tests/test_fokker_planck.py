import numpy as np
import pytest
from rhoflow import diffusion as df
from scipy import integrate, special

LINE = df.Grid([(-4, 4)], 400)
CRITICAL = (2 * special.gamma(0.75) / special.gamma(0.25)) ** 2


def l1(grid, first, second):
    return abs(first - second).sum() * grid.cell_volume


@pytest.mark.parametrize(("dim", "cells"), [(1, 100), (2, 50), (3, 32)])
def test_ornstein_uhlenbeck_is_met_to_second_order(dim, cells):
    def error(count):
        grid = df.Grid([(-6, 6)] * dim, count)
        final = df.fokker_planck(
            df.Energy(df.Quadratic(1.5), temperature=1.2), grid, grid.gaussian(1, 0.7), 0.5
        ).final
        return l1(
            grid, final, grid.gaussian(np.exp(-0.75), np.sqrt(0.8 + (0.49 - 0.8) * np.exp(-1.5)))
        )

    assert np.log2(error(cells) / error(2 * cells)) == pytest.approx(2, abs=0.1)


def moving(x, t):
    return (x[:, 0] - np.sin(3 * t)) ** 2 / 2


CHANGING = {
    "moving": df.Energy(moving, temperature=0.3),
    "cooling": df.Energy(df.DoubleWell(), temperature=lambda t: np.exp(-t)),
    "interacting": df.Energy(df.DoubleWell(), df.Gaussian(-3.0, 0.5), temperature=0.3),
}


@pytest.mark.parametrize("name", CHANGING)
def test_the_error_in_time_is_under_the_tolerance(name):
    energy, grid = CHANGING[name], df.Grid([(-3, 3)], 60)
    (x,), (h,), start = grid.axes, grid.spacing, grid.gaussian(1, 0.4)
    W = energy.interaction((x[:, None] - x).reshape(-1, 1)).reshape(60, 60) * h

    def slope(t, p):
        tau = energy.temperature(t) if callable(energy.temperature) else energy.temperature
        rise = np.diff(energy.potential(grid.points, t) + W @ p) / tau
        flux = tau / h**2 * (p[:-1] / special.exprel(rise) - p[1:] / special.exprel(-rise))
        return -np.diff(np.pad(flux, 1))

    exact = integrate.solve_ivp(
        slope, (0, 2), start, "DOP853", [0.7, 2], rtol=1e-12, atol=1e-13
    ).y.T
    for tol in (1e-3, 1e-6, 1e-8):
        states = df.fokker_planck(
            energy, grid, start, 2, tol=tol, record=[0.7, 2], keep=True
        ).states
        assert max(l1(grid, *pair) for pair in zip(states, exact, strict=True)) < tol


def test_a_step_in_time_has_order_four():
    energy, grid = CHANGING["interacting"], df.Grid([(-3, 3)], 20)
    ends = [
        df.fokker_planck(energy, grid, grid.gaussian(1), 1, tol=0.5, max_step=h).final
        for h in (0.01, 0.005, 0.0025)
    ]
    assert np.log2(l1(grid, *ends[:2]) / l1(grid, *ends[1:])) == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    "energy", [df.Energy(df.DoubleWell()), *CHANGING.values()], ids=["linear", *CHANGING]
)
def test_records_and_the_end_do_not_change_the_path(energy):
    start = LINE.gaussian(1, 0.4)
    finals = [
        df.fokker_planck(energy, LINE, start, 2, record=count, tol=1e-4).final for count in (2, 30)
    ]
    assert (finals[0] == finals[1]).all()
    longer = df.fokker_planck(energy, LINE, start, 3, record=[1.9, 2], keep=True, tol=1e-4)
    assert l1(LINE, longer.states[-1], finals[0]) < 1e-13


def test_a_late_pulse_from_rest_is_not_missed():
    energy = df.Energy(lambda x, t: (x[:, 0] - (5 <= t < 5.5)) ** 2 / 2, temperature=0.3)
    run = df.fokker_planck(energy, LINE, LINE.gaussian(0, 0.3**0.5), 6)
    assert run["mean"][-1, 0] == pytest.approx((1 - np.exp(-0.5)) * np.exp(-0.5), abs=1e-4)


@pytest.mark.parametrize("begin", [20.0, 33.3, 47.9])
@pytest.mark.parametrize("part", ["potential", "force", "temperature"])
def test_a_pulse_of_two_thousandths_of_the_time_is_found(part, begin):
    """In a harmonic well, the mean relaxes at rate 1 and the variance at rate 2."""
    end = 1.002 * begin

    def pulse(t):
        return 1.0 * ((begin <= t) & (t < end))

    parts = {"potential": lambda x: x[:, 0] ** 2 / 2, "temperature": 0.3} | {
        part: {
            "potential": lambda x, t: (x[:, 0] - pulse(t)) ** 2 / 2,
            "force": lambda x, t: np.full_like(x, pulse(t)),
            "temperature": lambda t: 0.3 + pulse(t),
        }[part]
    }
    run = df.fokker_planck(
        df.Energy(**parts), LINE, LINE.gaussian(0, 0.3**0.5), end + 0.5, record=2
    )
    name, rate = ("variance", 2) if part == "temperature" else ("mean", 1)
    expected = -np.expm1(-rate * (end - begin)) * np.exp(-rate * 0.5)
    assert run[name][1, 0] - run[name][0, 0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("tau", [1e-6, 0.0, 0.05])
def test_a_step_in_a_cold_double_well_keeps_sign_mass_and_descent(tau):
    start = LINE.density(lambda x: (x > -0.5) & (x < 1.5))
    run = df.fokker_planck(df.Energy(df.DoubleWell(), temperature=tau), LINE, start, 15, keep=True)
    assert np.min(run.states) >= 0
    np.testing.assert_allclose(np.sum(run.states, axis=1) * LINE.cell_volume, 1, atol=1e-13)
    assert np.diff(run["free_energy"]).max() < 1e-13
    if tau < 0.01:
        assert run["mean"][-1, 0] == pytest.approx(0.5, abs=0.02)


def test_the_gibbs_state_is_exact_even_with_a_slope_at_the_wall():
    grid = df.Grid([(2, 7), (0, 1)], (40, 9))
    energy = df.Energy(lambda x: x @ [3, -1], temperature=0.7)
    gibbs = grid.density(lambda x: np.exp(-(x @ [3, -1]) / 0.7))
    np.testing.assert_allclose(df.stationary(energy, grid), gibbs, rtol=1e-13)
    np.testing.assert_allclose(df.fokker_planck(energy, grid, gibbs, 10).final, gibbs, rtol=1e-9)
    late = df.fokker_planck(energy, grid, 3 * grid.gaussian([5, 0.5], [1, 0.2]), 1000).final
    assert l1(grid, late, 3 * gibbs) < 1e-11


@pytest.mark.parametrize(("beta", "gap"), [(1, 0.792088), (4, 0.187170)])
def test_the_double_well_has_its_known_gap(beta, gap):
    energy = df.Energy(df.DoubleWell(), temperature=1 / beta)
    assert df.spectral_gap(energy, df.Grid([(-4, 4)], 8000)) == pytest.approx(gap, abs=2e-6)


@pytest.mark.parametrize("beta", [40, 72, 100])
def test_a_metastable_gap_keeps_its_digits(beta):
    # Two wells exchange mass through the barrier's resistance, up to terms of the gap's own size.
    x, energy = np.linspace(0, 2, 40_001), df.Energy(df.DoubleWell(), temperature=1 / beta)
    V = beta * (x**4 / 4 - x**2 / 2)
    expected = 1 / beta / np.trapezoid(np.exp(-V), x) / np.trapezoid(np.exp(V[x < 1]), x[x < 1])
    assert df.spectral_gap(energy, df.Grid([(-2, 2)], 4000)) == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("shape", [(7, 8), (60, 50), (34, 33, 33)])
def test_a_separable_gap_is_that_of_the_slowest_axis(shape):
    energy, boxes = df.Energy(df.DoubleWell(), temperature=0.015), [(-1.5, 1.5)] * len(shape)
    lines = [df.spectral_gap(energy, df.Grid(boxes[:1], cells)) for cells in shape]
    assert df.spectral_gap(energy, df.Grid(boxes, shape)) == pytest.approx(min(lines), rel=1e-3)


def test_a_rotation_changes_neither_the_gaussian_nor_the_gap():
    grid = df.Grid([(-5, 5)] * 2, 100)
    energy = df.Energy(df.Quadratic(), force=lambda x: x @ [[0, 1], [-1, 0]])
    assert l1(grid, df.stationary(energy, grid), grid.gaussian()) < 3e-3
    assert df.spectral_gap(energy, grid) == pytest.approx(1, abs=0.01)


def test_a_driven_ring_has_the_known_stationary_law():
    grid = df.Grid([(0, 2 * np.pi)], 400, periodic=True)
    (x,), y = grid.axes, np.linspace(0, 2 * np.pi, 2001)
    exact = np.trapezoid(np.exp(np.cos(x)[:, None] - np.cos(x[:, None] + y) - 0.7 * y), y)
    energy = df.Energy(df.Cosine(), force=lambda x: 0.7 + 0 * x)
    assert l1(grid, df.stationary(energy, grid), grid.density(exact)) < 1e-4


def mean_at_rest(tau, guess, **options):
    energy = df.Energy(df.DoubleWell(), df.Quadratic(), temperature=tau)
    rest = df.stationary(energy, LINE, guess=guess, **options)
    assert l1(LINE, df.fokker_planck(energy, LINE, rest, 1, record=2).final, rest) < 1e-8
    return rest @ LINE.axes[0] * LINE.cell_volume


@pytest.mark.parametrize("factor", [0.2, 0.9, 0.999])
def test_desai_zwanzig_has_three_branches_below_its_critical_temperature(factor):
    tau, x = factor * CRITICAL, LINE.axes[0]
    mean = mean_at_rest(tau, LINE.gaussian(0.01))
    assert mean > 0.03
    assert mean == pytest.approx(
        np.average(x, weights=np.exp((mean * x - x**4 / 4) / tau)), abs=1e-9
    )
    assert mean_at_rest(tau, LINE.gaussian(-1)) == pytest.approx(-mean, abs=1e-6)
    assert abs(mean_at_rest(tau, None)) < 1e-8
    assert abs(mean_at_rest(tau, LINE.gaussian(0.001), method="newton")) < 1e-5
    assert df.spectral_gap(df.Energy(df.DoubleWell(), df.Quadratic(), temperature=tau), LINE) < 0


def test_desai_zwanzig_has_one_branch_above_it():
    assert abs(mean_at_rest(1.001 * CRITICAL, LINE.gaussian(1, 0.3))) < 1e-6


def test_a_strong_repulsion_comes_to_rest():
    energy = df.Energy(df.Quadratic(), lambda x: -np.log(abs(x)), temperature=1e-3)
    x = LINE.axes[0]  # Wigner's semicircle
    assert l1(LINE, df.stationary(energy, LINE), np.sqrt(np.maximum(2 - x * x, 0)) / np.pi) < 0.01


def test_a_quadratic_interaction_spares_the_mean_and_stiffens_the_rest():
    for coupling, gap in ((2.0, 1.0), (-0.6, 0.8)):
        energy = df.Energy(df.Quadratic(), df.Quadratic(coupling), temperature=0.2)
        assert df.spectral_gap(energy, LINE) == pytest.approx(gap, abs=2e-3)


@pytest.mark.parametrize("solver", ["grid", "jko", "particles"])
def test_the_fitted_rate_is_the_gap(solver):
    energy = df.Energy(df.DoubleWell())
    start = LINE.gaussian(1, 0.3)
    kept = {"keep": True, "record": 31}
    if solver == "particles":
        run = df.simulate(
            energy, LINE.sample(start, 400_000, seed=0), 6, step=0.005, seed=0, **kept
        )
    else:
        run = (
            df.fokker_planck(energy, LINE, start, 30, **kept)
            if solver == "grid"
            else df.jko(energy, LINE, start, 30, step=0.01, **kept)
        )
    found = df.relaxation(energy, LINE, run)
    assert found.rate == pytest.approx(
        found.gap, rel={"grid": 1e-3, "jko": 0.02, "particles": 0.1}[solver]
    )
    np.testing.assert_allclose(
        found.free_energy - df.free_energy(energy, LINE, found.equilibrium), found.kl, atol=1e-12
    )


def test_diagnostics_of_gaussians_are_known():
    grid = df.Grid([(-8, 8)], 1600)
    p, q = grid.gaussian(1, 0.5), grid.gaussian(0, 1)
    assert df.entropy(grid, p) == pytest.approx(np.log(2 * np.pi * np.e * 0.25) / 2)
    assert df.kl_divergence(grid, p, q) == pytest.approx(np.log(2) + (0.25 + 1) / 2 - 0.5)
    assert df.kl_divergence(grid, q, p * (grid.axes[0] > 0)) == np.inf
    run = df.fokker_planck(df.Energy(df.Quadratic()), grid, grid.gaussian(2), 2, keep=True)
    np.testing.assert_allclose(
        df.relaxation(df.Energy(df.Quadratic()), grid, run).wasserstein,
        2 * np.exp(-run.times),
        atol=1e-4,
    )


def test_a_state_that_slides_round_a_ring_has_the_gap_of_its_shape():
    ring = df.Grid([(-np.pi, np.pi)], 128, periodic=True)
    energy = df.Energy(None, df.Cosine(), temperature=0.3)
    found = df.relaxation(
        energy, ring, df.fokker_planck(energy, ring, ring.gaussian(), 20, keep=True)
    )
    assert found.gap == pytest.approx(found.rate, rel=0.01)


def test_a_force_may_be_infinite_at_a_wall():
    grid = df.Grid([(0, 1)], 400)
    rest = df.stationary(df.Energy(None, force=lambda x: 1 / x - 1 / (1 - x)), grid)
    assert l1(grid, rest, grid.density(lambda x: x * (1 - x))) < 1e-3


FREE = df.Energy(None)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: df.stationary(df.Energy(None, lambda x: 1 / abs(x)), LINE),
            ValueError,
            "too singular",
        ),
        (
            lambda: df.spectral_gap(df.Energy(df.DoubleWell(), temperature=1e-3), LINE),
            ArithmeticError,
            "lost in rounding",
        ),
        (lambda: df.Grid([(0, 1)] * 4, 8), ValueError, "1 to 3 axes"),
        (lambda: df.Grid([(0, 1)] * 2, (8,)), ValueError, "shape must have an entry for each"),
        (lambda: df.Grid([(0, 1)] * 3, 10**5), MemoryError, "fewer cells"),
        (lambda: df.fokker_planck(FREE, LINE, np.ones(7), 1), ValueError, r"grid's shape \(400,\)"),
        (
            lambda: df.fokker_planck(FREE, LINE, LINE.axes[0], 1),
            ValueError,
            r"is -3.99 at cell \(0,\)",
        ),
        (
            lambda: df.fokker_planck(df.Energy(np.log), LINE, np.ones(400), 1),
            ValueError,
            r"nan at \[-3.99",
        ),
        (
            lambda: df.fokker_planck(df.Energy(None, df.Quadratic()), LINE, np.ones(400), 1),
            ValueError,
            "mass 8",
        ),
        (
            lambda: df.fokker_planck(df.Energy(lambda x: x**40), LINE, np.ones(400), 1),
            ValueError,
            "too fast",
        ),
        (
            lambda: df.jko(df.Energy(None, force=np.sin), LINE, np.ones(400), 1, step=1),
            ValueError,
            "no force",
        ),
        (lambda: df.stationary(df.Energy(None, temperature=0), LINE), ValueError, "above 0"),
        (
            lambda: df.relaxation(FREE, LINE, df.fokker_planck(FREE, LINE, np.ones(400), 1)),
            ValueError,
            "keep=True",
        ),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
