"""rhoflow's side, through its public calls."""

from collections.abc import Callable

import numpy as np
import rhoflow as rf

from .cases import Array, Case, Descent, Flow, Pairs


def descent(case: Descent, dtype: str) -> Callable[[], Array]:
    a, w, X, y = case.arrays(dtype)
    data, t = rf.Dataset(X, y), case.steps * case.step
    net = rf.Network(a, w, activation=case.activation)

    def run() -> Array:
        end = rf.sgd(net, data, t, step=case.step, batch=case.batch, order="cyclic", record=2).final
        return np.concatenate([end.a[:8].ravel(), end.w[:8].ravel()])

    return run


def flow(case: Flow, dtype: str, tol: float) -> Callable[[], Array]:
    theta, X, y = case.arrays(dtype)
    net = rf.Network(theta[:, :3], theta[:, 3:5], theta[:, 5], activation="tanh")
    data = rf.Dataset(X, y, loss="softmax")
    return lambda: rf.gradient_flow(net, data, case.t, tol=tol, record=2).predict(X)


def pairs(case: Pairs, dtype: str) -> Callable[[], Array]:
    a, w, *teacher = case.arrays(dtype)
    net, data = rf.Network(a, w), rf.GaussianTeacher(rf.Network(*teacher))
    return lambda: rf.velocity(net, data)


def variants(case: Case, dtype: str) -> list[Callable[[], Array]]:
    if isinstance(case, Descent):
        return [descent(case, dtype)]
    if isinstance(case, Pairs):
        return [pairs(case, dtype)]
    return [flow(case, dtype, tol) for tol in (1e-3, 3e-4, 1e-4)]
