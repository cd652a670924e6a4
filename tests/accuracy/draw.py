"""The problem that each seed stands for."""

from dataclasses import replace
from itertools import product

import numpy as np

from . import activations
from .activations import BUILT_IN, MISH, SQUARE, Radial, Smooth
from .losses import rms
from .objectives import Corners, Overlaps, Samples, Teacher
from .problems import Problem
from .schedules import PowerLaw, SquareWave, Staircase

# The kinds of problem and their shares. The first two are on data sets.
KINDS = {"smooth": 0.5, "kinked": 0.34, "population": 0.1, "multi_index": 0.03, "overlaps": 0.03}
_LOSSES = {"square": 0.5, "logistic": 0.2, "softmax": 0.2, "correlation": 0.1}
# A mean square over this many Gaussian rows is within a few per cent of the population's.
_PROBE_ROWS = 1000
# `tol` is at least this many times what rounding the units' values does to the first predictions.
_ROOM_FOR_ROUNDING = 100


def problem(seed):
    rng = np.random.default_rng(seed)
    kind = _weighted(rng, KINDS)
    activation = _activation(rng, kind)
    bias = kind in ("smooth", "kinked") and not isinstance(activation, Radial) and _chance(rng, 0.5)
    if kind in ("smooth", "kinked"):
        dim = rng.integers(1, 5)
        objective = _samples(rng, rng.integers(2, 11 if kind == "kinked" else 21), dim, bias)
        outputs = objective.y.shape[1]
    else:
        dim, outputs = rng.integers(2, 5), 1
        objective = _population(rng, kind, activation, dim)

    width = rng.integers(1, 7 if kind == "kinked" else 9)
    a, w, b = (
        _single(_log_uniform(rng, 1e-9, 10) * rng.normal(size=(width, columns)))
        for columns in (outputs, dim, 1)
    )
    if kind == "multi_index":  # the last column is a length
        w[:, -1] = np.abs(w[:, -1])
    inner, times = np.hstack([w, b]) if bias else w, _times(rng)
    drawn = Problem(activation, objective, a, inner, times, bias=bias, kind=kind)
    drawn = replace(drawn, **_network_options(rng, drawn))
    if kind != "overlaps":  # these equations take no options
        drawn = replace(drawn, **_flow_options(rng, drawn))
    return replace(drawn, **_precision(rng, drawn))


def _chance(rng, probability):
    return bool(rng.random() < probability)


def _one_of(rng, choices):
    return choices[rng.integers(len(choices))]


def _weighted(rng, shares):
    return str(rng.choice(list(shares), p=list(shares.values())))


def _log_uniform(rng, least, most):
    return least * (most / least) ** rng.random()


def _single(values):
    """The nearest numbers that float32 holds, so that both precisions pose the same problem."""
    return np.asarray(values, np.float32).astype(float)


def _activation(rng, kind):
    if kind == "kinked":
        knots = np.cumsum(rng.uniform(0.3, 1.5, rng.integers(2, 4)))
        # The origin lies between the outer knots, so that a small start has a slope.
        knots -= knots[1] if len(knots) == 3 and _chance(rng, 0.5) else rng.uniform(*knots[:2])
        piecewise = activations.piecewise_linear(
            _single(knots), _single(rng.normal(size=len(knots)))
        )
        return _one_of(rng, [BUILT_IN["relu"], BUILT_IN["relu"], BUILT_IN["leaky_relu"], piecewise])
    if kind == "smooth":
        built_in = [each for each in BUILT_IN.values() if isinstance(each, Smooth)]
        cubic = activations.polynomial_of("cubic", _single(rng.normal(size=4) / [1, 1, 2, 6]))
        radial = Radial(float(_single(rng.uniform(0.7, 2))))
        return _one_of(rng, [*built_in, BUILT_IN["tanh"], SQUARE, cubic, MISH, radial])
    if kind == "population":
        return _one_of(rng, [BUILT_IN["erf"], BUILT_IN["relu"], SQUARE])
    return BUILT_IN["erf"]


def _samples(rng, rows, dim, bias):
    X = _single(rng.normal(size=(rows, dim)))
    if _chance(rng, 0.15):
        X[1] = X[0]
    if _chance(rng, 0.15):  # a power of two keeps the rows collinear in floating point
        X[-1] = _one_of(rng, [-2, -1, 0.5, 2]) * X[0]
    loss = _weighted(rng, _LOSSES)
    outputs = {"square": _one_of(rng, [1, 1, 2, 3]), "softmax": rng.integers(2, 5)}.get(loss, 1)
    signal = np.tanh(X @ rng.normal(size=(dim, outputs)))
    y = signal + _one_of(rng, [0, 0.1, 1]) * rng.normal(size=signal.shape)
    if loss == "softmax":
        y = np.eye(outputs)[y.argmax(axis=1)]
    elif loss == "square":
        y = _single(y * _one_of(rng, [1, 1, 1, 0.01, 10]))
    else:
        y = np.sign(y)
    return Samples(np.column_stack([X, np.ones(rows)]) if bias else X, y, loss)


def _population(rng, kind, activation, dim):
    if kind == "multi_index":  # a staircase: z₁ + z₁z₂ + …, with random coefficients
        corners = np.array(list(product([-1.0, 1.0], repeat=dim - 1)))
        return Corners(corners, corners.cumprod(axis=1) @ rng.normal(size=(dim - 1, 1)))
    width = rng.integers(1, 4)
    w = _single(rng.normal(size=(width, dim)) / np.sqrt(dim))
    weights, X = _single(rng.normal(size=(width, 1))), rng.normal(size=(_PROBE_ROWS, dim))
    probe = Samples(X, activation.value(X @ w.T) @ weights)
    return (Overlaps if kind == "overlaps" else Teacher)(w, weights, probe)


def _times(rng):
    t, count = _log_uniform(rng, 1, 1e10), rng.integers(10, 21)
    if _chance(rng, 0.3):
        return np.linspace(0, t, count)
    return np.append(0, np.geomspace(_log_uniform(rng, 1e-3, 0.5), t, count - 1))


def _network_options(rng, drawn):
    options = {}
    if _chance(rng, 0.2):
        options["alpha"] = float(_single(_log_uniform(rng, 0.1, 100)))
    if _chance(rng, 0.15):
        options["given_mass"] = _single([_log_uniform(rng, 1e-3, 1) for _ in drawn.a])
    if _chance(rng, 0.2):
        choices = ["a", "w", "b", "aw", "ab", "wb"] if drawn.bias else ["a", "w"]
        options["trainable"] = _one_of(rng, choices)
    return options


def _flow_options(rng, drawn):
    options = {}
    if _chance(rng, 0.2):
        options["weight_decay"] = dict.fromkeys(drawn.parts, _log_uniform(rng, 1e-6, 0.3))
    elif _chance(rng, 0.15):
        decayed = [_one_of(rng, list(drawn.parts)) for _ in range(2)]
        options["weight_decay"] = {name: _log_uniform(rng, 1e-6, 0.3) for name in decayed}
    if _chance(rng, 0.2):
        options["rates"] = {name: _log_uniform(rng, 1e-2, 1e2) for name in drawn.parts}
    if _chance(rng, 0.12) and drawn.dim > 1:
        options["sphere"] = True
    if _chance(rng, 0.12):
        options["birth_death"] = _log_uniform(rng, 1e-9 if _chance(rng, 0.3) else 1e-2, 10)
    if _chance(rng, 0.15):
        options["schedule"] = _schedule(rng, drawn.times[-1])
    return options


def _schedule(rng, t):
    wave = SquareWave(t / _log_uniform(rng, 2, 300), rng.uniform(0.2, 0.8), rng.uniform(0.1, 2))
    jumps = sorted(_log_uniform(rng, 0.1, t) for _ in range(rng.integers(1, 6)))
    levels = [_log_uniform(rng, 0.03, 3) for _ in range(len(jumps) + 1)]
    if _chance(rng, 0.5):  # a pause
        levels[rng.integers(len(jumps))] = 0.0
    staircase = Staircase(tuple(jumps), tuple(levels))
    return _one_of(rng, [wave, wave, staircase, staircase, PowerLaw(rng.uniform(0.1, 0.7))])


def _precision(rng, drawn):
    """A tolerance and a precision that can hold the first predictions to it."""
    tol = _log_uniform(rng, 1e-8, 1e-3)
    alone = [drawn.predictions(drawn.a, drawn.inner, mass) for mass in np.diag(drawn.mass)]
    magnitude = rms(np.abs(alone).sum(axis=0)) / drawn.objective.scale(sum(alone))
    room = _ROOM_FOR_ROUNDING * max(1.0, magnitude)
    single = tol > room * float(np.finfo(np.float32).eps) and drawn.kind in ("smooth", "kinked")
    if single and _chance(rng, 0.2):
        return {"tol": tol, "dtype": np.float32}
    return {"tol": max(tol, room * float(np.finfo(float).eps))}
