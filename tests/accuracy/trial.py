"""Poses a problem to rhoflow, and measures the true error of its answer."""

import math
import time
from typing import NamedTuple

import numpy as np
import rhoflow as rf

from .activations import BUILT_IN, Kinked, Radial
from .objectives import Corners, Overlaps, Teacher


class Outcome(NamedTuple):
    """What one run gave.

    Attributes:
        error, estimate: The largest true error and "prediction_error" of any record, over `tol`.
        raised: The message of a `ToleranceError`, by which rhoflow admits that it missed `tol`.
        failure: Why there is neither an answer nor such an admission.
    """

    error: float = math.nan
    estimate: float = math.nan
    route: str = "-"
    evaluations: int = 0
    seconds: float = 0.0
    raised: str = ""
    failure: str = ""


def trial(problem, reference):
    """Run rhoflow up to the reference's last time, with a record at each of its times."""
    started = time.perf_counter()
    try:
        run = flow(problem, reference.times)
    except rf.ToleranceError as error:
        return Outcome(seconds=time.perf_counter() - started, raised=f"ToleranceError: {error}")
    seconds = time.perf_counter() - started
    errors = [
        problem.error(predictions(problem, state), exact)
        for state, exact in zip(run.states, reference.predictions, strict=True)
    ]
    estimates = run.series.get("prediction_error", math.nan)
    return Outcome(
        error=float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf) / problem.tol),
        estimate=float(np.max(estimates) / problem.tol),
        route=str(run.stats.get("route", "-")),
        evaluations=run.stats["evaluations"],
        seconds=seconds,
    )


def flow(problem, times, **changes):
    """rhoflow's run of the problem, with its states kept. `changes` are further keywords."""
    net, data = network(problem), data_of(problem)
    options = {"tol": problem.tol, "record": times, "keep": True, "progress": False}
    if isinstance(problem.objective, Overlaps):
        return rf.reduced.saad_solla(net, data, times[-1], **options | changes)
    options |= motion(problem) | {"birth_death": problem.birth_death}
    dynamic = rf.reduced.multi_index if isinstance(problem.objective, Corners) else rf.gradient_flow
    return dynamic(net, data, times[-1], **options | changes)


def motion(problem):
    """The options that the flow shares with `sgd`."""
    return {
        name: getattr(problem, name) for name in ("schedule", "weight_decay", "rates", "sphere")
    }


def predictions(problem, state):
    """Those of one of rhoflow's states, worked out from its weights in float64."""
    theta, outputs = state.theta.astype(float), problem.a.shape[1]
    if isinstance(problem.objective, Overlaps):
        return np.column_stack([state.a, state.R, state.Q])
    return problem.predictions(theta[:, :outputs], theta[:, outputs:], state.mass.astype(float))


def network(problem):
    parts = {name: part.astype(problem.dtype) for name, part in problem.parts.items()}
    return rf.Network(
        parts["a"][:, 0] if problem.a.shape[1] == 1 else parts["a"],
        parts["w"],
        parts["b"][:, 0] if problem.bias else None,
        activation=_activation(problem.activation),
        alpha=problem.alpha,
        trainable=list(problem.trainable),
        mass=problem.given_mass,
    )


def data_of(problem):
    objective = problem.objective
    if isinstance(objective, Teacher):
        activation, mass = _activation(problem.activation), np.ones(len(objective.w))
        teacher = rf.Network(objective.weights[:, 0], objective.w, activation=activation, mass=mass)
        return rf.GaussianTeacher(teacher)
    if isinstance(objective, Corners):

        def link(z):
            return objective.y[(z @ objective.inputs.T).argmax(axis=1), 0]

        return rf.MultiIndex(problem.dim, link, problem.dim - 1, inputs="hypercube")
    X, y = objective.inputs[:, : problem.dim].astype(problem.dtype), objective.y
    if objective.loss == "softmax":
        return rf.Dataset(X, y.argmax(axis=1), loss="softmax", classes=range(y.shape[1]))
    return rf.Dataset(X, y[:, 0] if y.shape[1] == 1 else y, loss=objective.loss)


def _activation(activation):
    if activation.name in BUILT_IN:
        return activation.name
    if isinstance(activation, Radial):
        return rf.Radial(activation.scale)
    if isinstance(activation, Kinked):
        return rf.PiecewiseLinear(activation.knots, activation.value(activation.knots))
    if activation.coefficients:
        return rf.Polynomial(activation.coefficients)
    return activation.value
