"""The references against closed forms, and against Euler's method in small steps."""

from dataclasses import replace

import numpy as np
import pytest
import rhoflow as rf
from scipy import special
from scipy.linalg import expm

from . import trial
from .activations import BUILT_IN, SQUARE, Kinked, polynomial_of
from .complex_step import jacobian
from .draw import problem
from .equations import Equations
from .objectives import Samples, Teacher
from .problems import Problem
from .references import AGREEMENT, reference
from .schedules import PowerLaw, SquareWave, Staircase

RELU, LINEAR = BUILT_IN["relu"], BUILT_IN["linear"]


def posed(activation, X, y, a, w, times, *, loss="square", tol=1e-8, **options):
    """A problem with one output, from lists."""
    samples = Samples(np.array(X, float), np.array(y, float)[:, None], loss)
    a, w, times = np.array(a, float)[:, None], np.array(w, float), np.array(times, float)
    return Problem(activation, samples, a, w, times, tol, **options)


def assert_reference_is(expected, question):
    """The reference reaches every record, and is within the share of tol that it claims."""
    found = reference(question)
    assert found.shortened == ""
    expected = np.reshape(expected, found.predictions.shape)
    assert max(map(question.error, found.predictions, expected)) < AGREEMENT * question.tol


@pytest.mark.parametrize("schedule", [None, SquareWave(1.0, 0.5, 0.1), PowerLaw(0.5)])
def test_a_linear_unit_from_a_tiny_start_follows_the_logistic_curve(schedule):
    """With a = w and x = y = 1, f = aw obeys df/dt = 2f(1 − f)."""
    times = np.append(0, np.geomspace(1, 1e10, 80))
    clock = schedule.integral(times) if schedule else times
    question = posed(LINEAR, [[1]], [1], [1e-9], [[1e-9]], times, tol=1e-7, schedule=schedule)
    assert_reference_is(special.expit(2 * clock + special.logit(1e-18)), question)


def test_stiff_random_features_follow_the_matrix_exponential(rng):
    X, y, w = rng.normal(size=(3, 3)) * [30, 1, 0.03], rng.normal(size=3), rng.normal(size=(5, 3))
    features, times = X @ w.T, np.append(0, np.geomspace(1e-3, 1e4, 8))
    kernel, start = features @ features.T / (5 * 3), features.mean(axis=1)
    question = posed(LINEAR, X, y, np.ones(5), w, times, tol=1e-7, trainable="a")
    assert_reference_is([y + expm(-t * kernel) @ (start - y) for t in times], question)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_margin_grows_as_the_logarithm_of_time(loss):
    """A margin with dm/dt = k / (1 + eᵐ) from 0 has m + eᵐ = 1 + kt."""
    times = np.append(0, np.geomspace(1, 1e10, 11))
    question = posed(LINEAR, [[1]], [1], [0], [[1]], times, loss=loss, trainable="a")
    expected = np.log(special.wrightomega(1 + times))
    if loss == "softmax":  # both logits move, so k = 2
        two_classes = Samples(np.ones((1, 1)), np.array([[1.0, 0]]), loss)
        question = replace(question, objective=two_classes, a=np.zeros((1, 2)))
        expected = np.outer(np.log(special.wrightomega(1 + 2 * times)), [0.5, -0.5])
    assert_reference_is(expected, question)


def test_masses_follow_the_replicator_equation():
    """With fixed weights and the correlation loss, Ψᵢ = −aᵢ, so mᵢ grows as exp(γaᵢt)."""
    a, mass, times = np.array([1.0, 2, -1]), np.array([0.5, 1e-6, 1]), np.linspace(0, 60, 7)
    options = {"loss": "correlation", "trainable": "", "given_mass": mass, "birth_death": 0.5}
    shares = special.softmax(np.log(mass) + 0.5 * np.outer(times, a), axis=1)
    question = posed(LINEAR, [[1]], [1], a, np.ones((3, 1)), times, **options)
    assert_reference_is(mass.sum() * shares @ a, question)


def test_a_unit_on_a_sphere_turns_towards_its_input():
    """The cosine of its angle obeys dc/dt = 1 − c²."""
    times, options = np.linspace(0, 5, 6), {"loss": "correlation", "trainable": "w", "sphere": True}
    question = posed(LINEAR, [[1, 0]], [1], [1], [[0, 1]], times, **options)
    assert_reference_is(np.tanh(times), question)


def test_a_unit_that_crosses_into_the_dead_region_stays_there():
    """At first f > y, which kills the first unit. The second then fits y alone."""
    times = np.array([0, 1e3, 1e9])
    question = posed(RELU, [[1]], [-1], [1, -1], [[1e-3], [1]], times, trainable="w")
    assert_reference_is([(1e-3 - 1) / 2, -1, -1], question)


@pytest.mark.parametrize(
    ("sizes", "labels"),
    [([2], [-1]), ([1, 1, 1, 1], [-1, 1, -1, -1]), ([2, -0.5], [-1, -1])],
    ids=["one row", "equal rows", "collinear rows"],
)
def test_a_unit_slides_along_a_kink(sizes, labels):
    """The row (1, 1) pulls the unit up to w₁ = 0, where the rows along (1, 0) push it back."""
    X, times = [[1, 1], *([size, 0] for size in sizes)], np.linspace(0, 10, 11)
    options = {"loss": "correlation", "trainable": "w"}
    question = posed(RELU, X, [1, *labels], [1], [[-1, 2]], times, **options)
    pull = 1 + np.minimum(sizes, 0) @ labels  # a row with x₁ < 0 is active before the kink
    w = np.column_stack([np.minimum(-1 + pull * times / len(X), 0), 2 + times / len(X)])
    assert_reference_is(np.maximum(w @ np.transpose(X), 0), question)


def test_a_unit_rests_at_the_origin_only_while_no_direction_leads_out():
    X, options = [[1, 0], [-1, 1], [-1, -2]], {"loss": "correlation", "trainable": "w"}
    trapped = posed(RELU, X, [-1, -1, -1], [1], [[1, 0.1]], [0, 1e2, 1e9], **options)
    assert_reference_is([[1, 0, 0], [0, 0, 0], [0, 0, 0]], trapped)
    # Now the third row attracts. The unit runs into the origin along the wall of the second.
    X[2] = [-1, -0.5]
    ambiguous = posed(RELU, X, [-1, -1, 1], [1], [[1, 0.9]], np.arange(0, 20.0, 0.5), **options)
    found = reference(ambiguous)
    assert found.shortened == "not unique at w = 0"
    assert found.times[-1] == pytest.approx(5.5)  # w₁ + w₂ falls from 1.9 at the rate 1/3


def test_a_sliding_unit_whose_output_weight_changes_sign_has_no_unique_future():
    """The unit slides on w₁ = 0 until the third row drives a through 0. The kink then repels."""
    X, y, times = [[1, 0], [-1, 0], [0, 1]], [-1, -1, -1], np.arange(0, 3, 0.1)
    question = posed(RELU, X, y, [0.5], [[0.01, 1]], times, loss="correlation")
    found = reference(question)
    assert found.shortened == "not unique at a = 0"
    assert found.times[-1] == pytest.approx(1.6)  # a = 0 where tanh(t/3) = ½
    net, data = trial.network(question), trial.data_of(question)
    ends = [rf.sgd(net, data, 3, step=3 / n, batch=None, record=2).final for n in range(3000, 3020)]
    assert {np.sign(end.w[0, 0]) for end in ends} == {-1, 1}
    assert min(abs(end.w[0, 0]) for end in ends) > 0.05


def test_a_flow_that_blows_up_is_shortened():
    """dw/dt = 3w², so w = 1 / (1 − 3t)."""
    cube, times = polynomial_of("cubic", [0, 0, 0, 1]), np.arange(25) * 0.04
    found = reference(
        posed(cube, [[1]], [1], [1], [[1]], times, loss="correlation", trainable="w", tol=1e-4)
    )
    assert found.shortened == "blow-up"
    np.testing.assert_array_equal(found.times, times[:9])
    np.testing.assert_allclose(found.predictions.ravel(), (1 - 3 * times[:9]) ** -3, rtol=1e-5)


def test_a_flow_that_rounding_decides_is_shortened():
    """From a = −w the unit runs into the saddle at 0, which any other start would leave."""
    found = reference(posed(LINEAR, [[1]], [1], [-1], [[1]], np.linspace(0, 200, 101)))
    assert found.shortened
    assert 10 < found.times[-1] < 200


def tamed(seed):
    """A drawn problem with an ordinary start and a short time, for which small steps are cheap."""
    drawn = problem(seed)
    a, *inner = (part / np.abs(part).max() for part in drawn.parts.values())
    plain = {"birth_death": 0.0, "schedule": None, "dtype": np.float64, "tol": 1e-7}
    rates = {name: rate**0.25 for name, rate in drawn.rates.items()}
    return replace(
        drawn, a=a, inner=np.hstack(inner), times=np.array([0, 4.0]), rates=rates, **plain
    )


@pytest.mark.parametrize("seed", [s for s in range(150) if problem(s).kind in ("smooth", "kinked")])
def test_eulers_method_tends_to_the_reference(seed):
    question = tamed(seed)
    truth = reference(question)
    net, data, t = trial.network(question), trial.data_of(question), truth.times[-1]

    def error(steps):
        run = rf.sgd(net, data, t, step=t / steps, batch=None, record=2, **trial.motion(question))
        return question.error(trial.predictions(question, run.final), truth.predictions[-1])

    # Where the error is not yet small, ten times the steps must give about a tenth of it.
    coarse = error(200_000)
    assert coarse < 2e-5 or error(2_000_000) < coarse / 8


@pytest.mark.parametrize("activation", [BUILT_IN["erf"], SQUARE, RELU], ids=lambda each: each.name)
def test_gaussian_forces_are_means_over_the_plane(activation, rng):
    """In polar coordinates, with Gauss–Legendre nodes in the radius."""
    w, weights = rng.normal(size=(2, 2)), rng.normal(size=(2, 1))
    student = rng.normal(size=(3, 1)), rng.normal(size=(3, 2)), rng.normal(size=(3, 1))
    nodes, widths = special.roots_legendre(60)
    radii, angles = 5 * (nodes + 1), np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    summed = 0
    for radius, width in zip(radii, 5 * widths, strict=True):
        X = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        circle = Samples(X, activation.value(X @ w.T) @ weights)
        density = radius * np.exp(-(radius**2) / 2)
        summed += width * density * np.hstack(circle.forces(activation, *student))
    exact = np.hstack(Teacher(w, weights, None).forces(activation, *student))
    # ReLU's slope jumps, so the mean over the angles is only of first order.
    tolerance = 2e-3 if isinstance(activation, Kinked) else 1e-10
    np.testing.assert_allclose(summed, exact, rtol=0, atol=tolerance * np.abs(exact).max())


@pytest.mark.parametrize("seed", [s for s in range(60) if problem(s).kind != "kinked"])
def test_the_jacobian_is_the_derivative_of_the_velocity(seed, rng):
    equations = Equations(replace(tamed(seed), birth_death=0.3))
    state, step = equations.start(), 1e-6
    direction = rng.normal(size=len(state))
    ahead, behind = (equations.velocity(state + h * direction) for h in (step, -step))
    exact = jacobian(equations.velocity, state) @ direction
    atol = 1e-6 * np.abs(exact).max()
    np.testing.assert_allclose((ahead - behind) / (2 * step), exact, rtol=0, atol=atol)


@pytest.mark.parametrize(
    "schedule", [SquareWave(0.7, 0.3, 2.0), Staircase((1.0, 2.5), (2.0, 0.0, 0.5)), PowerLaw(0.3)]
)
def test_a_schedules_integral_is_its_riemann_sum(schedule):
    edges = np.linspace(0, 5, 500_001)
    sums = np.cumsum(schedule((edges[1:] + edges[:-1]) / 2)) * edges[1]
    np.testing.assert_allclose(schedule.integral(edges[1:]), sums, rtol=0, atol=1e-4)
