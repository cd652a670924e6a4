"""Maximises ICA's likelihood by L-BFGS on relative steps W ← (I + E) W.

This is the method of Ablin, Cardoso and Gramfort. Its preconditioner is the curvature that the loss
would have if the sources were independent.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.checks import Floats
from .kinds import Kinds
from .likelihood import Point, Recording

_MEMORY = 10  # the number of past steps that L-BFGS remembers
# The line search tries this many steps, and divides each by this factor to get the next.
_MOST_TRIALS, _SHRINKING = 12, 3
# Near the optimum the loss changes by less than its rounding error, which is this for each source.
_LOSS_ROUNDING = 1e-13


def descend(
    recording: Recording, W: Floats, peaked: NDArray[Any], kind: str, tol: float, max_steps: int
) -> tuple[Point, NDArray[Any], int]:
    """Descends from the unmixing matrix `W` until no entry of the gradient is above `tol`.

    `peaked` says for each source whether it is taken to be super-Gaussian. If `kind` is "auto",
    that is revised along the way. Returns the last point, the last `peaked` and the number of
    steps. The descent also ends after `max_steps`, or when no step lowers the loss.
    """
    point, memory = Point.at(recording, W, 0.0), _core.Lbfgs((len(W), len(W)), _MEMORY)
    kinds = Kinds(recording, len(W), tol)
    for steps in range(max_steps + 1):
        flipped = kinds.flips(point, peaked) if kind == "auto" else np.zeros_like(peaked)
        if flipped.any():
            peaked = peaked ^ flipped
            memory.clear()
        gradient = point.gradient(peaked)
        if np.abs(gradient).max() <= tol or steps == max_steps:
            break
        direction = -memory.inverse_hessian_times(gradient, partial(point.newton, peaked))
        found = _line_search(recording, point, peaked, direction)
        if found is None and len(memory) == 0:
            break
        if found is None:
            memory.clear()
            continue
        point, move = found
        memory.remember(move, point.gradient(peaked) - gradient)
    return point, peaked, steps


def _line_search(
    recording: Recording, point: Point, peaked: NDArray[Any], move: Floats
) -> tuple[Point, Floats] | None:
    """Shortens the relative step `move` until it lowers the loss.

    Returns the new point and the step taken, or None. No row of the first trial is longer than 1.
    """
    move = move / max(1.0, np.sqrt(np.square(move).sum(axis=1).max()))
    for _ in range(_MOST_TRIALS):
        turn = np.eye(len(move)) + move
        trial = Point.at(recording, turn @ point.W, point.log_volume + np.linalg.slogdet(turn)[1])
        if trial.loss(peaked) < point.loss(peaked) + _LOSS_ROUNDING * len(move):
            return trial, move
        move = move / _SHRINKING
    return None
