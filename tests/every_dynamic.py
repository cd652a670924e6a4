"""A small run of each kind, as (function, arguments, a time part of the way, the end time)."""

import numpy as np
import rhoflow as rf
from numpy.testing import assert_array_equal
from rhoflow import diffusion as df
from rhoflow import families, policy

X = np.sin(np.arange(1.0, 61) ** 2).reshape(20, 3)
NUDGED = X + 1e-15 * (np.arange(60).reshape(20, 3) == 7)
DATA = rf.Dataset(X, X[:, 0] * X[:, 1])
CLASSES = rf.Dataset(X, np.array(["a", "b/c", "$d"])[np.arange(20) % 3], loss="softmax")
W = np.cos(np.arange(1.0, 29) ** 2).reshape(7, 4)
NET = rf.Network(W[:, 0], W[:, 1:], activation="tanh")
RELU = NET.replace(activation="relu", b=W[::-1, 0])
THREE = NET.replace(a=W[::-1, :3])
SINGLE = NET.replace(w=NET.w.astype(np.float32))
TEACHER = rf.GaussianTeacher(rf.Network(W[:2, 3], W[:2, :3], activation="erf"), noise=0.1)
ERF = NET.replace(activation="erf")
LINE, PLANE = df.Grid([(-3, 3)], 40), df.Grid([(-3, 3)] * 2, 12)
WELL = df.Energy(df.DoubleWell(), temperature=0.5)
CROWD = df.Energy(df.DoubleWell() + df.Cosine(0.1), df.Gaussian(), temperature=0.5)
OTHERS = df.Energy(
    df.Polynomial({(2, 0, 2): 1.0}) + df.GaussianMixture(W[:2, :3]), df.Quadratic(0.3)
)
MDP = policy.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], discount=0.9)


def bump(x):
    return np.exp(-np.square(x - 0.5).sum(axis=1) / 2) / (2 * np.pi) ** (x.shape[1] / 2)


def slowing(t):
    return 1 / (1 + t)


def wave(z):
    return np.sin(z) + z / 2


def distance(theta):
    return (theta[0] - 1) ** 2 + (theta[1] - 2) ** 2


def product(z):
    return z[:, 0] + z[:, 0] * z[:, 1]


def network(function, net=NET, data=DATA, **options):
    return function, {"net": net, "data": data, **options}, 0.375, 1.0


def walk(energy, **options):
    return df.simulate, {"energy": energy, "x0": X, "step": 0.01, "seed": 3, **options}, 0.375, 1.0


def on_grid(function, energy, grid, **options):
    return function, {"energy": energy, "grid": grid, "density": bump, **options}, 0.375, 1.0


STEPS = {"step": 0.01, "seed": 2**64 - 1}
CASES = {
    "online": network(rf.sgd, RELU, **STEPS),
    "noisy": network(rf.sgd, batch=3, order="shuffle", temperature=0.1, schedule=slowing, **STEPS),
    "adam": network(
        rf.sgd, THREE, CLASSES, optimizer=rf.Adam(), sphere=True, test=CLASSES, **STEPS
    ),
    "momentum": network(rf.sgd, SINGLE, optimizer=rf.Momentum(), rates={"a": 2.0}, **STEPS),
    "population": network(rf.sgd, data=TEACHER, batch=6000, **STEPS),
    "fitted": network(rf.sgd, NET.replace(activation=wave), **STEPS),
    "langevin": network(rf.langevin, NET.replace(activation=rf.Radial()), temperature=0.1, **STEPS),
    "flow": network(rf.gradient_flow, tol=1e-6, schedule=slowing),
    "kinked flow": network(rf.gradient_flow, RELU, birth_death=1.0, tol=1e-3),
    "float32 flow": network(rf.gradient_flow, SINGLE, sphere=True, tol=1e-5),
    "population flow": network(
        rf.gradient_flow, NET.replace(activation=rf.Polynomial([0, 1, 0.3])), TEACHER
    ),
    "natural": network(rf.natural_gradient, step=0.1, batch=9, seed=0),
    "adaptive": network(rf.natural_gradient, THREE, CLASSES, method="adaptive", **STEPS),
    "optimiser": (rf.natural_gradient, {"net": NET, "data": DATA}, 2, 5),
    "kernel": (rf.kernel_flow, {"model": rf.InfiniteNetwork(3), "data": DATA}, 0.375, 1.0),
    "kernel classes": (rf.kernel_flow, {"model": THREE, "data": CLASSES}, 0.375, 1.0),
    "radii": (
        rf.reduced.two_gaussians,
        {
            "start": rf.InfiniteNetwork(9, rf.PiecewiseLinear([0, 1], [-1, 1])),
            "data": rf.TwoGaussians(np.inf, 0.5),
            "width": 4,
        },
        0.375,
        1.0,
    ),
    "staircase": (
        rf.reduced.multi_index,
        {"start": NET, "data": rf.MultiIndex(3, product, 2, inputs="hypercube")},
        0.375,
        1.0,
    ),
    "overlaps": network(rf.reduced.saad_solla, ERF, TEACHER, eta=0.5),
    "exits": walk(WELL, absorb=[(-1.2, 1.2)]),
    "mala": walk(WELL, method="mala"),
    "leimkuhler": walk(CROWD, method="leimkuhler-matthews"),
    "tamed": walk(OTHERS, method="tamed"),
    "hosted": walk(df.Energy(bump, temperature=slowing)),
    "linear grid": on_grid(df.fokker_planck, WELL, PLANE),
    "grid": on_grid(df.fokker_planck, CROWD, LINE, tol=1e-4),
    "quantiles": on_grid(df.jko, CROWD, LINE, step=0.1),
    "sinkhorn": on_grid(df.jko, WELL, PLANE, step=0.25, tol=1e-3),
    "family": (
        families.descend,
        {"family": families.Gaussian(), "loss": distance, "start": [0, 1]},
        0.375,
        1.0,
    ),
    "table": (policy.policy_gradient, {"mdp": MDP, "logits": np.zeros((2, 2))}, 0.375, 1.0),
    "policy": (
        policy.train,
        {"env": "CartPole-v1", "net": rf.Network(W[:, :2], W), "samples": 60, "seed": 0},
        1,
        3,
    ),
}


def run(name, t=None, **more):
    function, arguments, _, end = CASES[name]
    end_name = {"optimiser": "max_steps", "policy": "iterations"}.get(name, "t")
    return function(**{**arguments, end_name: end if t is None else t, **more})


def python_arguments(name):
    """Those that a file does not hold."""
    kinds = (rf.MultiIndex, type(bump))
    arguments = CASES[name][1].items()
    found = {key: v for key, v in arguments if isinstance(v, kinds) and key != "density"}
    return found | ({"energy": CASES[name][1]["energy"]} if name == "hosted" else {})


def numbers(state):
    state = getattr(state, "net", state)
    if isinstance(state, (rf.Network, rf.reduced.Reduced)):
        return np.column_stack([state.theta, state.mass])
    return getattr(state, "coefficients", state)


def assert_same(found, expected):
    assert (found.method, list(found), len(found.states)) == (
        expected.method,
        list(expected),
        len(expected.states),
    )
    assert_array_equal(found.times, expected.times)
    for name in expected:
        assert_array_equal(found[name], expected[name], strict=True)
    for one, other in zip(
        [found.final, *found.states], [expected.final, *expected.states], strict=True
    ):
        assert_array_equal(numbers(one), numbers(other), strict=True)
    assert found.stats["steps"] == expected.stats["steps"]


def mapped(folder, values=X):
    np.save(folder / "X.npy", values)
    return np.load(folder / "X.npy", mmap_mode="r")
