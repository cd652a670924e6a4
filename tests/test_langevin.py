import ctypes
import pickle

import numpy as np
import pytest
import rhoflow as rf
from rhoflow import diffusion as df
from scipy import LowLevelCallable, integrate, stats

OU = df.Energy(df.Quadratic(), temperature=0.25)
MANY = np.zeros((400_000, 1))


@pytest.mark.parametrize(
    ("method", "variance"), [("euler", 0.25 / 0.95), ("leimkuhler-matthews", 0.25), ("mala", 0.25)]
)
def test_each_scheme_has_its_stationary_variance(method, variance, dtype):
    run = df.simulate(OU, MANY.astype(dtype), 60, step=0.1, method=method, seed=0, record=13)
    assert run["variance"][3:].mean() == pytest.approx(variance, rel=3e-3)
    assert run.final.dtype == dtype


def gibbs_variance(tau):
    x = np.linspace(-5, 5, 2001)
    return np.average(x**2, weights=np.exp((x**2 / 2 - x**4 / 4) / tau))


def test_the_stationary_error_has_orders_one_two_and_none():
    def error(method, step):
        energy = df.Energy(df.Polynomial([0, 0, -0.5, 0, 0.25]), temperature=0.5)
        run = df.simulate(energy, MANY[:100_000], 200, step=step, method=method, seed=0, record=201)
        return abs(run["variance"][20:].mean() - gibbs_variance(0.5))

    assert error("euler", 0.08) / error("euler", 0.04) == pytest.approx(2, rel=0.15)
    assert error("leimkuhler-matthews", 0.16) / error("leimkuhler-matthews", 0.08) == pytest.approx(
        4, rel=0.3
    )
    assert error("mala", 0.25) < 1e-3


def test_one_seed_couples_two_runs_that_then_contract(rng):
    convex, x = df.Energy(df.Polynomial([0, 0, 1, 0, 0.25])), rng.normal(size=(500, 3))
    first, second = (df.simulate(convex, start, 3, step=0.01, seed=1).final for start in (x, x + 1))
    assert 0 < abs(first - second).max() <= np.exp(-2 * 3)


def test_a_steep_start_blows_up_with_a_step_that_would_do():
    energy, x = df.Energy(df.Polynomial([0, 0, 0, 0, 0.25])), np.full((10, 1), 5.0)
    with pytest.raises(rf.DivergenceError, match=r"try step=0\.005") as caught:
        df.simulate(energy, x, 10, step=0.1, seed=0)
    assert np.isfinite(caught.value.run.final).all()
    assert 0 < caught.value.run.stats["time"] < 1
    for options in ({"step": 0.005}, {"step": 0.1, "method": "tamed"}):
        assert abs(df.simulate(energy, x, 10, seed=0, **options).final).max() < 3
    with pytest.raises(rf.DivergenceError):
        df.simulate(df.Energy(lambda x: x[:, 0] ** 4), x, 10, step=0.1, seed=0)
    with pytest.raises(rf.DivergenceError, match="energy grew"):
        df.simulate(OU, x, 50, step=2.5, seed=0)


@pytest.mark.parametrize(
    ("options", "walls"),
    [
        ({"temperature": lambda t: 1 / (1 + t)}, {}),
        ({"force": np.zeros_like}, {}),
        ({}, {"absorb": [(-np.inf, 6)]}),
        ({}, {"reflect": [(-6, 6)]}),
    ],
)
def test_nothing_hides_an_unstable_step(options, walls):
    with pytest.raises(rf.DivergenceError, match=r"try step=0\.5"):
        df.simulate(
            df.Energy(df.Quadratic(), **options), MANY[:50] + 1, 100, step=2.5, seed=0, **walls
        )


def test_time_and_scale_reach_a_python_potential():
    def end(potential, x0=0.0, t=1.0):
        return df.simulate(df.Energy(potential, temperature=0), [[x0]], t, step=t / 1000).final[
            0, 0
        ]

    assert end(lambda x, *, t=0: (x - t) ** 2 / 2) == pytest.approx(np.exp(-1), abs=1e-3)
    assert end(df.Function(lambda x, t: x * x / 2 + t, lambda x: x), 1) == pytest.approx(
        np.exp(-1), abs=1e-3
    )
    assert end(lambda x: (x - 1) ** 2 / 2, 1e-12) == pytest.approx(1 - np.exp(-1), abs=1e-3)
    assert end(lambda x: -np.cos(1e9 * x), 1e-9, 1e-18) / 1e-9 == pytest.approx(
        end(df.Cosine(), 1.0), rel=1e-6
    )


def test_the_last_step_is_short_and_ends_at_t():
    cold = df.Energy(df.Quadratic(), temperature=0)
    for t, factor, steps in ((1, 0.9**10, 10), (0.3, 0.9**3, 3), (0, 1, 0), (0.25, 0.81 * 0.95, 3)):
        run = df.simulate(cold, [[1.0]], t, step=0.1)
        assert (run.final[0, 0], run.stats["steps"], run.times[-1]) == (
            pytest.approx(factor),
            steps,
            t,
        )


@pytest.mark.parametrize("method", ["euler", "leimkuhler-matthews", "mala"])
@pytest.mark.parametrize("kind", ["reflect", "periodic"])
def test_free_particles_fill_a_box_evenly(method, kind):
    x = np.full((50_000, 2), 2.5)
    final = df.simulate(
        df.Energy(None), x, 40, step=0.5, method=method, seed=0, **{kind: [(2, 3), (2, 7)]}
    ).final
    for column, length in zip(final.T, (1, 5), strict=True):
        assert stats.kstest(column, "uniform", (2, length)).pvalue > 1e-3


def test_a_single_mirror_gives_the_half_normal_law():
    final = df.simulate(
        df.Energy(None, temperature=0.5), MANY, 1, step=0.25, reflect=[(0, np.inf)], seed=0
    ).final
    assert stats.kstest(final[:, 0], "halfnorm").pvalue > 1e-3


def test_brownian_exit_times_have_no_bias_even_at_a_long_step():
    run = df.simulate(
        df.Energy(None, temperature=0.5), MANY, 2, step=0.25, absorb=[(-np.inf, 1)], seed=0
    )
    np.testing.assert_allclose(
        run["survival"][1:], 2 * stats.norm.cdf(run.times[1:] ** -0.5) - 1, atol=3e-3
    )
    left = np.isfinite(run.stats["exit_times"])
    assert left.mean() == pytest.approx(1 - run["survival"][-1])
    assert (run.final[left] == 1).all()
    assert (run.final[~left] < 1).all()


def test_exit_times_from_a_well_follow_kramers(dtype):
    tau, y = 0.06, np.linspace(-3, 0.5, 4001)
    V = y**4 / 4 - y**2 / 2
    inner = integrate.cumulative_trapezoid(np.exp(-V / tau), y, initial=0)
    exact = np.trapezoid((np.exp(V / tau) * inner)[y >= -1], y[y >= -1]) / tau
    x, energy = np.full((4000, 1), -1, dtype), df.Energy(df.DoubleWell(), temperature=tau)
    times = df.simulate(energy, x, 8000, step=0.01, absorb=[(-np.inf, 0.5)], seed=0).stats[
        "exit_times"
    ]
    assert times.mean() == pytest.approx(exact, rel=4 / np.sqrt(4000))
    assert times.mean() == pytest.approx(2 * np.pi / np.sqrt(2) * np.exp(0.25 / tau), rel=0.2)


def test_absorbed_particles_leave_the_interaction():
    for interaction in (df.Quadratic(), df.Quadratic([[1.0]]), lambda x: x[:, 0] ** 2 / 2):
        energy = df.Energy(None, interaction, temperature=0)
        run = df.simulate(energy, [[0.0], [1.0], [5.0]], 0.3, step=0.3, absorb=[(-1, 2)])
        np.testing.assert_allclose(run.final[:, 0], [0.1, 0.9, 5])
        assert run.stats["exit_times"].tolist() == [np.inf, np.inf, 0]
        assert run["energy"][0] == pytest.approx(0.5 / 9)


GRID = df.Grid([(-5, 5)] * 2, 80)
SCENES = {
    "moving": df.Energy(lambda x, t: ((x - np.sin(3 * t)) ** 2).sum(1)),
    "cooling": df.Energy(df.DoubleWell(), temperature=lambda t: 1 / (1 + 4 * t)),
    "kinetic": df.Energy(None, temperature=[0.2, 1.0], force=lambda x: x @ [[0, -1], [1, -1]]),
    "attracting": df.Energy(df.DoubleWell(), df.Quadratic(2.0), temperature=0.4),
    "circle": df.Energy(df.Quadratic(), df.Cosine(2.0)),
}


@pytest.mark.parametrize("scene", SCENES)
def test_particles_and_the_grid_agree(scene, rng):
    x = [1, -0.5] + 0.6 * rng.normal(size=(100_000, 2))
    particles = df.simulate(SCENES[scene], x, 1, step=0.005, seed=0, record=3)
    cells = df.fokker_planck(
        SCENES[scene], GRID, GRID.gaussian([1, -0.5], 0.6), 1, record=3, tol=1e-4
    )
    for name in ("mean", "variance"):
        np.testing.assert_allclose(particles[name], cells[name], atol=0.02)


def test_a_zero_force_changes_nothing():
    plain, forced = df.Energy(df.DoubleWell()), df.Energy(df.DoubleWell(), force=np.zeros_like)
    for solve in (
        lambda energy: df.simulate(energy, MANY[:99], 1, step=0.1, seed=0),
        lambda energy: df.fokker_planck(energy, GRID, GRID.gaussian(1), 1),
    ):
        assert (solve(plain).final == solve(forced).final).all()


def test_compiled_functions_give_the_same_path():
    doubles = ctypes.POINTER(ctypes.c_double)
    value = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, doubles, ctypes.c_void_p)(
        lambda n, x, k: ctypes.cast(k, doubles)[0] * (x[0] - x[n - 1]) ** 2 / 2
    )
    stiffness = ctypes.c_double(2.0)
    timed = LowLevelCallable(value, ctypes.cast(ctypes.pointer(stiffness), ctypes.c_void_p))
    number = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x * x)

    def filled(factor):
        return ctypes.CFUNCTYPE(None, ctypes.c_int, doubles, doubles)(
            lambda n, x, out: out.__setitem__(0, factor * x[0])
        )

    for compiled, python in (
        (df.Energy(df.Function(timed, timed=True)), df.Energy(lambda x, t: (x - t) ** 2)),
        (df.Energy(LowLevelCallable(number)), df.Energy(df.Quadratic(2.0))),
        (df.Energy(df.Function(number, filled(2))), df.Energy(df.Quadratic(2.0))),
        (df.Energy(None, number, force=filled(-1)), df.Energy(df.Quadratic(), df.Quadratic(2.0))),
    ):
        ends = [
            df.simulate(energy, MANY[:5] + 1, 0.5, step=0.1, seed=0).final
            for energy in (compiled, python)
        ]
        np.testing.assert_allclose(*ends, atol=1e-8)
    grid = df.Grid([(-5, 5)], 50)
    np.testing.assert_allclose(df.stationary(df.Energy(number), grid), grid.gaussian(0, 0.5**0.5))
    with pytest.raises(TypeError, match=r"must be one of .*not int \(int\)"):
        df.Energy(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs))


def test_a_singular_repulsion_spares_each_particle_itself():
    energy = df.Energy(df.Quadratic(), lambda x: -np.log(abs(x)), temperature=0)
    final = df.simulate(energy, np.linspace(-1, 1, 6)[:, None], 30, step=0.01).final
    # Stieltjes: such charges come to rest at the zeros of a Hermite polynomial.
    np.testing.assert_allclose(
        final[:, 0] * 6**0.5, np.polynomial.hermite.hermgauss(6)[0], atol=1e-6
    )


def test_a_fitted_profile_widens_as_the_particles_spread():
    x = np.array([[0.0], [1.0]])
    ends = [
        df.simulate(df.Energy(None, W, temperature=0), x, 5, step=0.1).final
        for W in (df.Radial(lambda r: -r * r / 2), df.Quadratic(-1.0))
    ]
    np.testing.assert_allclose(*ends, rtol=1e-9)


def test_energies_and_runs_pickle():
    energy = pickle.loads(
        pickle.dumps(df.Energy(df.DoubleWell() + df.Radial(np.cos), df.Gaussian()))
    )
    run = pickle.loads(pickle.dumps(df.simulate(energy, MANY[:3], 1, step=0.1)))
    assert list(run.to_frame()) == ["time", "energy", "mean[0]", "variance[0]"]
    assert "energy" in repr(run)


@pytest.mark.parametrize(
    ("energy", "options", "error", "message"),
    [
        (lambda: OU, {"x0": [1.0, 2.0]}, ValueError, r"x0 must have shape \(particles, dim\)"),
        (lambda: OU, {"x0": [[np.nan]]}, ValueError, "x0 must be finite"),
        (lambda: OU, {"reflect": [(2, 3)]}, ValueError, "x0 must lie within the walls"),
        (lambda: OU, {"absorb": [(3, 2)]}, ValueError, "low < high"),
        (lambda: OU, {"absorb": [(0, 2)], "method": "mala"}, ValueError, "Brownian paths"),
        (
            lambda: OU,
            {"x0": [[1e12]], "step": 1e-17, "t": 1e-7},
            ValueError,
            "keeps in rounding",
        ),
        (
            lambda: df.Energy(df.Polynomial([0, 1])),
            {"periodic": [(0, 2)]},
            ValueError,
            "tilt as force=",
        ),
        (
            lambda: df.Energy(None),
            {"periodic": [(0, 2)], "absorb": [(0, np.inf)]},
            ValueError,
            "both sides",
        ),
        (lambda: df.Energy(lambda x: np.sqrt(1.2 - x)), {}, ValueError, "nan at row 1"),
        (lambda: df.Energy(df.DoubleWell), {}, TypeError, r"call it, as in DoubleWell\(\)"),
        (lambda: df.Energy(df.Quadratic([1, 2])), {}, ValueError, "x0 has 1 axes"),
        (lambda: df.Energy(None, temperature=[1, 2]), {}, ValueError, "temperature has 2"),
        (lambda: df.Energy(None, temperature=-1), {}, ValueError, "temperature must be 0 or more"),
        (
            lambda: df.Energy(lambda x: x.sum()),
            {},
            ValueError,
            r"potential must have shape \(2,\)",
        ),
        (lambda: df.Energy(None, df.DoubleWell(0.1)), {}, ValueError, "must be even"),
        (lambda: df.Energy(None, df.Quadratic()), {"method": "mala"}, ValueError, "no interaction"),
        (lambda: df.Energy(df.Radial(np.log)), {}, ValueError, "Soften it"),
    ],
)
def test_misuse_is_named(energy, options, error, message):
    with pytest.raises(error, match=message):
        df.simulate(energy(), **{"x0": [[1.0], [1.5]], "t": 1, "step": 0.1, **options})


def test_particles_that_fly_beyond_a_fitted_profile_have_blown_up():
    energy = df.Energy(df.Quadratic(), df.Radial(lambda r: np.exp(-r * r)))
    x = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(rf.DivergenceError, match="step 9 is too large") as caught:
        df.simulate(energy, x, 900, step=9, seed=1)
    assert np.isfinite(caught.value.run["energy"]).all()
