"""rhoflow's side, through its public calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rhoflow as rf

from .cases import (
    Adaptive,
    Array,
    Case,
    Curvature,
    Descent,
    Fit,
    Flow,
    FlowToAnError,
    FokkerPlanck,
    Grokking,
    Kernel,
    KernelFlow,
    Langevin,
    Pairs,
    Recipe,
    Sources,
)

# The tolerances to try, as multiples of the error to be met. A true error can be far below tol.
_TOL_LADDER = (1e4, 3e3, 1e3, 300, 100, 30, 10, 5, 3, 1, 0.3)


def descent(case: Descent, dtype: str) -> Callable[[], Array]:
    a, w, X, y = case.arrays(dtype)
    data, t = rf.Dataset(X, y), case.steps * case.step
    net = rf.Network(a, w, activation=case.activation)

    def run() -> Array:
        end = rf.sgd(net, data, t, step=case.step, batch=case.batch, order="cyclic", record=2).final
        return np.concatenate([end.a[:8].ravel(), end.w[:8].ravel()])

    return run


def recipe(case: Recipe, dtype: str) -> Callable[[], Array]:
    a, w, X, y = case.arrays(dtype)
    net, data = rf.Network(a, w, activation=case.activation), rf.Dataset(X, y)
    methods: dict[str, dict[str, Any]] = {
        "SAM": {"optimizer": rf.SAM(case.radius)},
        "Muon": {"optimizer": rf.Muon(case.beta)},
        "dropout": {"dropout": case.dropout, "seed": 0},
    }
    train = partial(rf.sgd, net, data, steps=case.steps, step=case.step, batch=None, record=2)

    def run() -> Array:
        end = train(**methods[case.method]).final
        return case.moved(end.a, end.w)

    return run


def grokking(case: Grokking, dtype: str) -> Callable[[], Array]:
    a, w, X, y = case.arrays(dtype)
    net, data = rf.Network(a, w, activation=rf.Polynomial([0, 0, 1])), rf.Dataset(X, y)
    train = partial(rf.sgd, net, data, steps=case.steps, step=case.step, batch=None, record=2)
    return lambda: train(optimizer=rf.AdamW(case.decay)).final.theta


def flow(case: Flow, dtype: str, tol: float) -> Callable[[], Array]:
    theta, X, y = case.arrays(dtype)
    net = rf.Network(theta[:, :3], theta[:, 3:5], theta[:, 5], activation="tanh")
    data = rf.Dataset(X, y, loss="softmax")
    return lambda: rf.gradient_flow(net, data, case.t, tol=tol, record=2).predict(X)


def network_and_data(case: FlowToAnError) -> tuple[rf.Network, rf.Dataset]:
    a, w, X, y = case.arrays("float64")
    return rf.Network(a, w, activation=case.activation), rf.Dataset(X, y)


def flow_to_an_error(case: FlowToAnError, tol: float) -> Callable[[], Array]:
    net, data = network_and_data(case)
    run = partial(rf.gradient_flow, net, data, case.t, weight_decay=case.weight_decay)
    return lambda: run(tol=tol, record=2).predict(data.X)


def pairs(case: Pairs, dtype: str) -> Callable[[], Array]:
    a, w, *teacher = case.arrays(dtype)
    net, data = rf.Network(a, w), rf.GaussianTeacher(rf.Network(*teacher))
    return lambda: rf.velocity(net, data)


def kernel(case: Kernel, dtype: str) -> Callable[[], Array]:
    a, w, X = case.arrays(dtype)
    model = (
        rf.Network(a, w, activation=case.activation) if case.width else rf.InfiniteNetwork(case.dim)
    )
    return lambda: rf.ntk(model, X).reshape(case.samples * case.outputs, -1)[::97, ::89].copy()


def curvature(case: Curvature, dtype: str) -> Callable[[], Array]:
    a, w, X, y, direction = case.arrays(dtype)
    matrix = getattr(rf, case.matrix)(
        rf.Network(a, w, activation=case.activation), rf.Dataset(X, y)
    )
    return lambda: [matrix @ direction.ravel() for _ in range(case.steps)][-1]


def kernel_flow(case: KernelFlow, dtype: str) -> Callable[[], Array]:
    X, y, Z = case.arrays(dtype)
    model, data = rf.InfiniteNetwork(case.dim), rf.Dataset(X, y)
    return lambda: rf.kernel_flow(model, data, case.t, ridge=case.ridge, record=2).predict(Z)


def langevin(case: Langevin, dtype: str) -> Callable[[], Array]:
    (x,), df = case.arrays(dtype), rf.diffusion
    energy = df.Energy(df.DoubleWell(), df.Gaussian() if case.pairs else None, temperature=0.5)
    t = case.rounds * case.step
    return lambda: np.square(df.simulate(energy, x, t, step=case.step, record=2).final).mean()


def fokker_planck(case: FokkerPlanck, dtype: str) -> Callable[[], Array]:
    df, start = rf.diffusion, case.density(0)
    energy, grid = df.Energy(df.Quadratic()), df.Grid([(-6, 6)] * case.dim, case.cells)
    return lambda: df.fokker_planck(energy, grid, start, 1, record=2).final


def sources(case: Sources, dtype: str) -> Callable[[], Array]:
    return lambda: rf.ica.unmix(case.data, seed=0).unmixing


def fit(case: Fit, dtype: str) -> Callable[[], Array]:
    theta, X, y = case.arrays(dtype)
    net, data = rf.Network(theta[:, 0], theta[:, 1:], activation="tanh"), rf.Dataset(X, y)
    return lambda: (
        rf.natural_gradient(net, data, until=lambda n: rf.loss(n, data) <= case.error).final.theta
    )


def adaptive(case: Adaptive, dtype: str) -> Callable[[], Array]:
    a, w, X, y = case.arrays(dtype)
    net = rf.Network(a, w, activation="tanh")
    options = {name: getattr(case, name) for name in ("step", "forgetting", "damping")}
    run = partial(
        rf.natural_gradient, net, rf.Dataset(X, y), case.steps * case.step, method="adaptive"
    )
    return lambda: run(record=2, **options).final.theta


def variants(case: Case, dtype: str) -> list[Callable[[], Array]]:
    if isinstance(case, Flow):
        return [flow(case, dtype, tol) for tol in (1e-2, 3e-3, 2e-3, 1.5e-3, 1e-3, 3e-4)]
    if isinstance(case, FlowToAnError):
        tols = [factor * case.error for factor in _TOL_LADDER]
        return [flow_to_an_error(case, tol) for tol in tols if tol <= 0.1]
    sides = {
        Sources: sources,
        Fit: fit,
        Adaptive: adaptive,
        Langevin: langevin,
        FokkerPlanck: fokker_planck,
        Descent: descent,
        Recipe: recipe,
        Grokking: grokking,
        Pairs: pairs,
        Kernel: kernel,
        Curvature: curvature,
        KernelFlow: kernel_flow,
    }
    return [sides[type(case)](case, dtype)]
