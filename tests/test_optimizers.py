"""The optimizers against closed forms, their default steps, and a user's own rule."""

import pickle

import numpy as np
import pytest
import rhoflow as rf
from every_dynamic import assert_same
from reference import problem
from sgd_loop import polar

NET, DATA = problem()
BUILT_IN = [
    rf.Momentum(nesterov=True),
    rf.AdamW(),
    rf.Sign(),
    rf.Kinetic(),
    rf.Muon(),
    rf.SAM(),
    rf.SAM(0.002, normalize=False),
    rf.SAM(0.1, rf.Adam()),
]


def well(stiffness, start):
    """Each w feels only the potential stiffness·w²/2, through the correlation loss of a z² unit."""
    start = np.reshape(start, (-1, 1))
    square = rf.Polynomial([0, 0, 1])
    net = rf.Network(np.ones(len(start)), start, activation=square, trainable=["w"])
    return net, rf.Dataset([[1.0]], [-stiffness / 2], loss="correlation")


def test_sam_ends_in_a_two_cycle():
    step, k, radius = 0.1, 3.0, 0.2
    run = rf.sgd(*well(k, 1.0), steps=400, step=step, optimizer=rf.SAM(radius))
    ends = [run.final.w.item(), run.resume(401).final.w.item()]
    amplitude = step * k * radius / (2 - step * k)
    assert sorted(ends) == pytest.approx([-amplitude, amplitude], rel=1e-12)
    assert run.stats["evaluations"] == 800


@pytest.mark.parametrize("radius", [0.2, -0.1])
def test_unnormalised_sam_and_extragradient_multiply_by_a_known_factor(radius):
    run = rf.sgd(*well(3.0, 1.0), steps=7, step=0.1, optimizer=rf.SAM(radius, normalize=False))
    assert run.final.w.item() == pytest.approx((1 - 0.3 * (1 + 3 * radius)) ** 7, rel=1e-12)


@pytest.mark.parametrize("optimizer", [rf.SAM(), rf.Muon(), rf.Sign()])
def test_a_particle_at_rest_stays_there(optimizer):
    run = rf.sgd(*well(3.0, [0.0, 0.0]), steps=3, step=0.1, optimizer=optimizer, clip=1)
    assert not run.final.w.any()


@pytest.mark.parametrize("step", [None, 0.8])
def test_kinetic_langevin_has_the_gibbs_variances_even_at_a_long_step(step):
    k, tau, count = 4.0, 0.3, 20_000
    options = {"temperature": tau, "optimizer": rf.Kinetic(1.5), "seed": 0, "record": 2}
    run = rf.langevin(*well(k, np.zeros(count)), 16, step=step, **options)
    momenta = run.origin.stepper["moments"][:, 1]
    assert [run.final.w.var(), momenta.var()] == pytest.approx([tau / k, tau], rel=0.04)


def test_kinetic_steps_follow_a_damped_oscillator():
    run = rf.sgd(*well(4.25, 1.0), 1.5, step=1e-4, rates=2, optimizer=rf.Kinetic(1.0))
    assert run.final.w.item() == pytest.approx(np.exp(-1.5) * (np.cos(6) + np.sin(6) / 4), abs=1e-3)


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (50, 33, 33), (33, 50, 4), (17, 17, 17), (200, 70, 1)]
)
def test_muon_moves_along_the_polar_factor_at_any_rank_and_scale(shape, scale, rng):
    """With these data and linear units, the velocity of w is the matrix a Y."""
    width, dim, rank = shape
    a = rng.normal(size=(width, rank))
    net = rf.Network(a, np.zeros((width, dim)), activation="linear", trainable=["w"])
    y = scale * np.linalg.qr(rng.normal(size=(dim, rank)))[0]
    run = rf.sgd(net, rf.Dataset(np.eye(dim), y), steps=1, step=1, batch=None, optimizer=rf.Muon())
    np.testing.assert_allclose(run.final.w, polar(a @ y.T), rtol=0, atol=1e-11)


@pytest.mark.parametrize("smallest", [1e-2, 2e-6, 1e-9])
def test_muon_keeps_its_digits_on_an_ill_conditioned_momentum(smallest, rng):
    left, right = (np.linalg.qr(rng.normal(size=(rows, 20)))[0] for rows in (60, 20))
    values = np.geomspace(1, smallest, 20)
    net = rf.Network(left * values, np.zeros((60, 20)), activation="linear", trainable=["w"])
    data = rf.Dataset(np.eye(20), right)
    run = rf.sgd(net, data, steps=1, step=1, batch=None, optimizer=rf.Muon())
    np.testing.assert_allclose(run.final.w, left * (values > 1e-6) @ right.T, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "optimizer",
    [*BUILT_IN, rf.Optimizer(lambda v, *_: v)],
    ids=lambda rule: repr(rule).partition("<")[0],
)
@pytest.mark.parametrize(("activation", "unit"), [("tanh", 1.0), ("relu", 30.0)])
def test_the_default_step_learns(optimizer, activation, unit):
    net, data = problem(40, 60, 3, activation, outputs=2)
    data = rf.Dataset(unit * data.X, np.tanh(data.X[:, :2]))
    run = rf.sgd(net, data, steps=1500, batch=16, optimizer=optimizer, seed=0, record=11)
    assert run.loss[-1] < run.loss[0] / 4
    assert run.loss.max() < 2 * run.loss[0]


@pytest.mark.parametrize("optimizer", [rf.AdamW(1e4), rf.Kinetic(1e4)])
def test_the_default_step_resolves_a_rule_s_own_decay(optimizer):
    assert rf.sgd(NET, DATA, 0, optimizer=optimizer).stats["step"] == 2e-5


@pytest.mark.parametrize("optimizer", BUILT_IN, ids=lambda rule: repr(rule).partition("<")[0])
def test_an_optimizer_is_a_value(optimizer):
    assert pickle.loads(pickle.dumps(optimizer)) == optimizer
    with pytest.raises(AttributeError):
        optimizer.beta = 0.5


def heavy_ball(v, theta, state, t):
    momentum = state.setdefault("momentum", np.zeros_like(v))
    momentum *= 0.5
    momentum += v
    return momentum


def test_a_state_that_is_changed_in_place_survives_records_and_a_short_last_step():
    options = {"step": 0.01, "batch": 4, "seed": 0}
    first = rf.sgd(NET, DATA, 0.255, optimizer=rf.Optimizer(heavy_ball), **options)
    expected = rf.sgd(NET, DATA, 0.5, optimizer=rf.Momentum(0.5), **options).final.theta
    for _ in range(2):
        np.testing.assert_allclose(first.resume(0.5).final.theta, expected, rtol=0, atol=1e-14)


def test_a_checkpoint_holds_the_state_and_knows_the_rule(path):
    options = {"batch": 4, "seed": 0, "optimizer": rf.Optimizer(heavy_ball), "record": [0]}
    rf.sgd(NET, DATA, 2, checkpoint=path, **options)
    assert_same(rf.sgd(NET, DATA, 3, checkpoint=path, **options), rf.sgd(NET, DATA, 3, **options))
    with pytest.raises(ValueError, match="another optimizer"):
        rf.sgd(NET, DATA, 4, checkpoint=path, **options | {"optimizer": rf.Optimizer(np.add)})


def test_a_halving_takes_the_state_back_with_the_weights():
    def counting(v, theta, state, t):
        """It fails once it has taken two steps at the first size, so that the step is halved."""
        state.setdefault("second_time", 0.0)
        state["count"] = state.get("count", 0) + 1
        if state["count"] == 2:
            state["second_time"] = t
        return v * (np.nan if state["count"] == 3 and state["second_time"] == step else 1)

    step = rf.sgd(NET, DATA, 0, optimizer=rf.Optimizer(heavy_ball)).stats["step"]
    run = rf.sgd(NET, DATA, 10 * step, optimizer=rf.Optimizer(counting), seed=0, record=2)
    assert dict(run.origin.stepper["memory"]) == {"second_time": step / 2, "count": 20}


def test_a_rule_that_raises_leaves_a_run_that_can_go_on():
    def failing(v, theta, state, t):
        direction = heavy_ball(v, theta, state, t)
        if t > 0.3:
            raise ZeroDivisionError
        return direction

    options = {"step": 0.01, "seed": 0, "record": 6}
    with pytest.raises(ZeroDivisionError) as caught:
        rf.sgd(NET, DATA, 0.5, optimizer=rf.Optimizer(failing), **options)
    mended = rf.Optimizer(heavy_ball)
    resumed = caught.value.run.resume(optimizer=mended, trust="optimizer")
    assert_same(resumed, rf.sgd(NET, DATA, 0.5, optimizer=mended, **options))


@pytest.mark.parametrize("optimizer", [rf.Muon(), rf.SAM(), rf.Kinetic(), rf.Optimizer(heavy_ball)])
def test_a_blow_up_ends_at_a_finite_state(optimizer, dtype):
    net, data = problem(activation="linear", dtype=dtype)
    with pytest.raises(rf.DivergenceError, match="try step=") as caught:
        rf.sgd(net, data, steps=500, step=50, batch=None, optimizer=optimizer)
    assert np.isfinite(caught.value.run.final.theta).all()


def train(update):
    return rf.sgd(NET, DATA, steps=1, optimizer=rf.Optimizer(update))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rf.Momentum(nesterov="yes"), TypeError, "nesterov"),
        (lambda: rf.AdamW(-1), ValueError, "decay"),
        (lambda: rf.AdamW({"c": 1}), ValueError, "each key of decay"),
        (lambda: rf.AdamW(beta2=1), ValueError, "beta2 must be below 1"),
        (lambda: rf.Muon(1), ValueError, "beta must be below 1"),
        (lambda: rf.Kinetic(-1), ValueError, "friction"),
        (lambda: rf.SAM(np.nan), ValueError, "radius"),
        (lambda: rf.SAM(inner="adam"), TypeError, "inner must be None or an optimizer"),
        (lambda: rf.SAM(inner=rf.SAM()), TypeError, "inner must take one velocity"),
        (lambda: rf.Optimizer(3), TypeError, "update"),
        (lambda: rf.sgd(NET, DATA, 1, optimizer=rf.Sign), TypeError, "optimizer must be"),
        (lambda: rf.sgd(NET, DATA, 1, optimizer=rf.Kinetic(), sphere=True), ValueError, "sphere"),
        (lambda: train(lambda v, *_: None), TypeError, "returned None"),
        (lambda: train(lambda v, *_: v.T), ValueError, r"update must have shape \(7, 5\)"),
        (lambda: train(lambda v, _, state, t: state.setdefault("m", [v])), TypeError, "is a list"),
    ],
)
def test_misuse_is_refused_by_name(call, error, message):
    with pytest.raises(error, match=message):
        call()
