"""The limit N = ∞, its optimum, and SGD's distance from it."""

import numpy as np
import pytest
import rhoflow as rf
from reference import problem
from scipy import stats


def smooth_case(dim, activation, **law):
    X = np.random.default_rng(dim).normal(size=(20, dim))
    return rf.InfiniteNetwork(dim, activation, **law), rf.Dataset(
        X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 2
    )


def tensor_limit(model, data, t, nodes):
    """An independent limit: the midpoint rule on a grid over θ."""
    g = np.linspace(-5, 5, nodes)
    columns = model.dim + 1 + (model.b_std is not None)
    grid = np.stack(np.meshgrid(*[g] * columns), axis=-1).reshape(-1, columns)
    grid = grid[(grid**2).sum(axis=1) < 30]
    mass = stats.norm.pdf(grid).prod(axis=1)
    scales = [model.a_std, *[model.w_std] * model.dim, model.b_std][:columns]
    net = model.sample(1).replace(theta=grid * scales, mass=mass / mass.sum())
    return rf.gradient_flow(net, data, t, tol=1e-5, record=11).loss


@pytest.mark.parametrize(
    ("dim", "activation", "law", "nodes"),
    [
        (1, "tanh", {}, 300),
        (1, "gelu", {"b_std": 0.5}, 60),
        (2, "sin", {"alpha": 3.0}, 60),
        (2, "tanh", {"b_std": 1.0}, 28),
    ],
)
def test_the_true_error_is_within_the_estimate(dim, activation, law, nodes):
    model, data = smooth_case(dim, activation, **law)
    exact = tensor_limit(model, data, 5, nodes)
    for tol in (1e-2, 3e-3, 1e-3):
        for seed in range(3):
            run = rf.mean_field(model, data, 5, tol=tol, seed=seed, record=11)
            assert (np.abs(run.loss - exact) <= run["loss_error"]).all()
            assert run["loss_error"].max() <= tol


@pytest.mark.parametrize("dim", [2, 4])
def test_it_needs_a_tenth_of_the_random_particles(dim):
    model, data = smooth_case(dim, "tanh", b_std=1.0)
    run = rf.mean_field(model, data, 5, record=11)
    random = [
        rf.gradient_flow(model.sample(512, seed=s), data, 5, record=11).loss for s in range(30)
    ]
    needed = 512 * (2 * np.std(random, axis=0).max() / 1e-3) ** 2  # to be within 1e-3, at 95%
    assert run.stats["width"] == run.final.width <= needed / 10


def test_on_a_population_it_agrees_with_the_reduced_equations():
    model, data = rf.InfiniteNetwork(4, "relu"), rf.TwoGaussians(4, 0.6)
    run = rf.mean_field(model, data, 2, tol=1e-2, record=11, weight_decay=0.01)
    reduced = rf.reduced.two_gaussians(model, data, 2, width=512, record=11, weight_decay=0.01)
    assert (np.abs(run.loss - reduced.loss) <= run["loss_error"] + 1e-4).all()


def test_a_law_of_ones_own():
    by_part = rf.InfiniteNetwork(2, law={"a": stats.uniform(1, 2), "b": 0.5})
    by_function = rf.InfiniteNetwork(
        2,
        b_std=0,
        law=lambda u: np.c_[
            1 + 2 * u[:, :1], stats.norm.ppf(u[:, 1:3]) / np.sqrt(2), 0.5 + 0 * u[:, 3]
        ],
    )
    for model in (by_part, by_function):
        for net, error in (
            (model.sample(4096, seed=0), 0.05),
            (model.quadrature(4096, seed=0), 2e-3),
        ):
            assert net.theta.mean(axis=0) == pytest.approx([2, 0, 0, 0.5], abs=error)
            assert net.theta.var(axis=0) == pytest.approx([1 / 3, 0.5, 0.5, 0], abs=error)
    data = smooth_case(2, "relu")[1]
    first, second = (
        rf.mean_field(model, data, 1, tol=1e-2, record=3) for model in (by_part, by_function)
    )
    assert (np.abs(first.loss - second.loss) <= first["loss_error"] + second["loss_error"]).all()


def test_a_tolerance_out_of_reach_never_passes_for_met():
    with pytest.raises(rf.ToleranceError, match="with 64 particles") as caught:
        rf.mean_field(*smooth_case(3, "tanh"), 5, tol=1e-5, max_width=100)
    assert caught.value.run["loss_error"].max() > 1e-5


def test_the_gap_of_a_linear_unit_is_known():
    """Ψ = −a w·E[ux], whose least value on the ball of radius R is −R²‖E[ux]‖/2."""
    net, data = problem(activation="linear", bias=False)
    pull = data.X.T @ (data.y - net(data.X)) / len(data)
    least = -np.square(net.theta).sum(axis=1).max() * np.linalg.norm(pull) / 2
    assert rf.optimality_gap(net, data) == pytest.approx(
        -np.mean(net.a * (net.w @ pull)) - least, rel=1e-6
    )
    found = rf.lowest_particle(net, data)
    assert abs(found.w[0] @ pull) == pytest.approx(
        np.linalg.norm(found.w) * np.linalg.norm(pull), rel=1e-6
    )


def test_the_gap_flags_the_predicted_failure_and_passes_the_success():
    sigma, data = rf.PiecewiseLinear([0, 0.5, 1.5], [-2.5, -4, 7.5]), rf.TwoGaussians(80, 0.5)
    gaps, losses = [], []
    for kappa in (0.1, 0.4):
        net = rf.Network.random(200, 80, sigma, w_std=kappa / np.sqrt(80), trainable=["w"], seed=0)
        end = rf.sgd(net.replace(a=np.ones(200)), data, 20, step=8e-6, seed=0, record=2).final
        gaps.append(rf.optimality_gap(end, data, starts=32))
        losses.append(rf.loss(end, data))
    assert gaps[0] > losses[0] - losses[1] > 3  # by convexity, the gap bounds the excess loss
    # 200 particles in 80 dimensions are not quite a radial law, which leaves a small true gap.
    assert gaps[1] < gaps[0] / 10


def teacher_problem(dim):
    teacher = rf.Network([1.0, -2.0], np.eye(2, dim), activation="erf")
    return rf.InfiniteNetwork(dim, "erf"), rf.GaussianTeacher(teacher, noise=0.2)


def test_the_bounds_rates():
    bound = rf.measure_bound(
        teacher_problem, 2, widths=[16, 64, 256], steps=[1e-4, 1e-3], dims=[4, 16], repeats=12
    )
    assert len(bound.errors) == 3 * 2 * 2 * 12
    for key, exponent in ((("width_error", "width"), -0.5), (("step_error", "step"), 0.5)):
        rate = bound.rates.loc[key]
        assert exponent - 0.25 < rate["low"] < exponent < rate["high"] < exponent + 0.25
    coupling = bound.errors.query("step == 1e-4").groupby("width")["coupling"].mean()
    assert coupling.is_monotonic_decreasing


def test_the_fluctuation_does_not_grow_with_the_dimension():
    def spreads(dim):
        model, data = teacher_problem(dim)
        ends = [
            rf.sgd(model.sample(64, seed=s), data, 2, step=0.1 / dim, seed=s, record=2).final
            for s in range(60)
        ]
        return np.std([np.tanh(end.a * end.w[:, 1]).mean() for end in ends])

    assert spreads(1000) < 1.2 * spreads(10)


def test_distances_between_clouds(rng):
    net = rf.Network.random(200, 2, seed=0)
    shifted = net.replace(theta=rng.permutation(net.theta) + np.array([0, 3, 4]))
    assert rf.wasserstein(net, shifted) == pytest.approx(5)
    assert rf.sliced_wasserstein(net, shifted, directions=4000) == pytest.approx(
        5 / np.sqrt(3), rel=0.03
    )
    assert rf.wasserstein([0, 2], [1.0]) == pytest.approx(1)
    weighted = rf.Network([0.0, 2], [[0.0], [0]], mass=[3, 1])
    assert rf.wasserstein(weighted, [[0, 0]]) == pytest.approx(1)
