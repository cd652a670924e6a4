import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from rhoflow import diffusion as df
from rhoflow.training.entropy import entropy_estimate
from scipy import optimize, special

X = np.linspace(-2, 2, 12)[:, None]
DATA = rf.Dataset(X, np.sin(2 * X[:, 0]))
GRID = df.Grid([(-4, 4)] * 2, 64)
HEAT = {"temperature": 0.05, "weight_decay": 0.1}


def start(width=20_000, **options):
    return rf.Network.random(width, 1, "tanh", a_std=0.5, w_std=0.5, seed=0, **options)


def test_langevin_is_full_batch_sgd_with_noise():
    net, data = problem()
    options = {"step": 0.05, "seed": 1, **HEAT}
    assert (
        rf.langevin(net, data, 1, **options).final.theta
        == rf.sgd(net, data, 1, batch=None, **options).final.theta
    ).all()


def test_on_a_population_the_cold_limit_is_the_flow():
    net = rf.Network.random(6, 3, "erf", seed=0)
    data = rf.GaussianTeacher(rf.Network.random(2, 3, "erf", seed=1))
    found = rf.langevin(net, data, 2, temperature=1e-12, step=0.005, seed=0).final.theta
    np.testing.assert_allclose(found, rf.gradient_flow(net, data, 2).final.theta, atol=5e-4)
    with pytest.raises(TypeError, match=r"\.sample\(n\)"):
        rf.langevin(net, rf.TwoGaussians(3, 0.5, loss="logistic"), 1, temperature=1)


@pytest.mark.parametrize("alpha", [1.0, 3.0])
def test_particles_follow_the_grid(alpha):
    net = start(alpha=alpha)
    particles = rf.langevin(net, DATA, 10, step=0.02, seed=0, record=6, **HEAT)
    cells = df.fokker_planck(
        df.NetworkEnergy(net, DATA, **HEAT), GRID, GRID.gaussian(0, 0.5), 10, record=6, tol=1e-4
    )
    np.testing.assert_allclose(particles.loss, cells.loss, atol=3e-3)
    np.testing.assert_allclose(particles["free_energy"], cells["free_energy"], atol=4e-3)
    np.testing.assert_allclose(particles.final.theta.var(axis=0), cells["variance"][-1], rtol=0.04)
    assert (np.diff(cells["free_energy"]) < 0).all()


@pytest.mark.parametrize(("tau", "decay"), [(0.05, 0.1), (1e-3, 1e-2)])
def test_the_boltzmann_fixed_point_maximises_the_dual(tau, decay):
    energy = df.NetworkEnergy(start(1), DATA, temperature=tau, weight_decay=decay)
    a, w = GRID.points.T
    units, penalty = a * np.tanh(X * w), decay * (a * a + w * w) / 2

    def minus_dual(u):
        logs = (u @ units / 12 - penalty) / tau
        value = (u * u / 2 - u * DATA.y).mean() + tau * special.logsumexp(logs, b=GRID.cell_volume)
        return value, (u - DATA.y + units @ special.softmax(logs)) / 12

    best = optimize.minimize(
        minus_dual, np.zeros(12), jac=True, method="BFGS", options={"gtol": 1e-10}
    )
    rest = df.stationary(energy, GRID)
    assert df.free_energy(energy, GRID, rest) == pytest.approx(-best.fun, abs=1e-10)
    np.testing.assert_allclose(DATA.y - energy.network(GRID, rest)(X), best.x, atol=1e-5)
    assert df.duality_gap(energy, GRID, rest).value < 1e-12


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_the_duality_gap_bounds_the_distance_to_the_optimum(loss):
    data = rf.Dataset(X, np.sign(DATA.y), loss=loss)
    energy = df.NetworkEnergy(start(1), data, **HEAT)
    run = df.fokker_planck(energy, GRID, GRID.gaussian(1, 0.5), 40, tol=1e-4, record=5, keep=True)
    excess = run["free_energy"] - df.free_energy(energy, GRID, df.stationary(energy, GRID))
    gaps = [df.duality_gap(energy, GRID, state) for state in run.states]
    assert all(
        gap.kind == "certificate" and 0 < over <= gap.value
        for over, gap in zip(excess, gaps, strict=True)
    )
    assert gaps[-1].value < gaps[0].value / 50


def test_three_numbers_and_frozen_parts_fit_on_a_grid():
    cube, line = df.Grid([(-4, 4)] * 3, 24), df.Grid([(-5, 5)], 200)
    frozen = rf.Network(np.ones(5000), np.zeros((5000, 1)), activation="tanh", trainable="w")
    for net, grid in ((start(5000, bias=True), cube), (frozen, line)):
        energy = df.NetworkEnergy(net, DATA, **HEAT)
        run = rf.langevin(net, DATA, 80, step=0.05, seed=0, record=2, **HEAT)
        rest = df.stationary(energy, grid)
        assert run.loss[-1] == pytest.approx(rf.loss(energy.network(grid, rest), DATA), abs=5e-3)
        assert run["free_energy"][-1] == pytest.approx(df.free_energy(energy, grid, rest), abs=5e-3)


def test_the_estimate_from_particles_matches_the_certificate():
    exact = df.duality_gap(df.NetworkEnergy(start(1), DATA, **HEAT), GRID, GRID.gaussian(0, 0.5))
    found = df.duality_gap(start(), DATA, **HEAT)
    assert found.kind == "estimate"
    assert found.value == pytest.approx(exact.value, abs=max(4 * found.error, 0.05 * exact.value))


@pytest.mark.parametrize("decay", [1e-2, 1e-3])
def test_the_estimate_finds_a_gibbs_law_far_from_the_particles(decay):
    net, w = start(4000), np.linspace(-60, 60, 120_001)
    pull = (DATA.y - net(X)) @ np.tanh(X * w) / 12  # Ψ = −a·pull(w), so a integrates in closed form
    log_z = special.logsumexp(
        (pull**2 / decay - decay * w * w) / 0.02, b=1e-3 * np.sqrt(0.02 * np.pi / decay)
    )
    mean = rf.first_variation(net, DATA).mean() + decay * np.square(net.theta).sum(1).mean() / 2
    exact = mean + 0.01 * (log_z - np.log(2 * np.pi * np.e * 0.25))
    found = df.duality_gap(net, DATA, temperature=0.01, weight_decay=decay)
    assert found.value == pytest.approx(exact, abs=0.005)


def test_the_default_step_keeps_the_stationary_variance():
    run = rf.langevin(start(), DATA, 3, temperature=1.0, weight_decay=5.0, seed=0, record=2)
    np.testing.assert_allclose(run.final.theta.var(axis=0), 0.2, rtol=0.04)


def test_the_estimate_falls_to_zero_in_many_dimensions():
    net, data = problem(3000, 30, 8)
    run = rf.langevin(net, data, 60, step=0.05, seed=0, record=2, keep=True, **HEAT)
    first, last = (df.duality_gap(state, data, **HEAT) for state in run.states)
    assert abs(last.value) < 4 * last.error < first.value / 5


@pytest.mark.parametrize(
    ("activation", "decay"),
    [("tanh", 0.0), ("relu", 0.01), (rf.Polynomial([0, 0, 0, 1]), 10.0)],
    ids=repr,
)
def test_a_gibbs_law_that_cannot_be_normalised_is_an_error(activation, decay):
    net = start(100).replace(activation=activation)
    heat = {"temperature": 0.05, "weight_decay": decay}
    with pytest.raises(ValueError, match="cannot be normalised"):
        df.duality_gap(net, DATA, **heat)
    with pytest.raises(ValueError, match="cannot be normalised"):
        df.duality_gap(df.NetworkEnergy(net, DATA, **heat), GRID, GRID.gaussian())


def test_enough_weight_decay_confines_relu():
    energy = df.NetworkEnergy(
        start(1).replace(activation="relu"), DATA, temperature=0.05, weight_decay=0.5
    )
    assert df.duality_gap(energy, GRID, GRID.gaussian()).error < 1e-9


@pytest.mark.parametrize("dim", [1, 3, 30])
def test_the_entropy_of_a_sample(dim, rng):
    scales = rng.uniform(0.1, 3, dim)
    found, error = entropy_estimate(rng.normal(size=(3000, dim)) * scales)
    assert found == pytest.approx(np.log(scales * np.sqrt(2 * np.pi * np.e)).sum(), abs=4 * error)
    if dim <= 3:
        assert entropy_estimate(rng.laplace(size=(3000, dim)))[0] == pytest.approx(
            dim * np.log(2 * np.e), abs=0.1
        )
    assert entropy_estimate(np.ones((100, dim)))[0] == -np.inf
