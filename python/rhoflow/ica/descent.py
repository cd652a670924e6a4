"""L-BFGS on relative steps W ← (I + E) W, after Ablin, Cardoso and Gramfort."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Floats
from .kinds import Kinds
from .likelihood import Point, Recording

_MEMORY = 10


def descend(
    recording: Recording, W: Floats, peaked: NDArray[Any], kind: str, tol: float, max_steps: int
) -> tuple[Point, NDArray[Any], int]:
    point, memory = Point.at(recording, W, 0.0), deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    kinds = Kinds(recording, len(W), tol)
    for steps in range(max_steps + 1):
        flipped = kinds.flips(point, peaked) if kind == "auto" else np.zeros_like(peaked)
        if flipped.any():
            peaked = peaked ^ flipped
            memory.clear()
        gradient = point.gradient(peaked)
        if np.abs(gradient).max() <= tol or steps == max_steps:
            break
        found = _search(recording, point, peaked, _direction(point, peaked, gradient, memory))
        if found is None and not memory:
            break
        if found is None:
            memory.clear()
            continue
        point, move = found
        change = point.gradient(peaked) - gradient
        if (move * change).sum() > 0:
            memory.append((move, change))
    return point, peaked, steps


def _direction(
    point: Point, peaked: NDArray[Any], gradient: Floats, memory: deque[tuple[Floats, Floats]]
) -> Floats:
    """L-BFGS's two loops, about the curvature of independent sources."""
    shares = []
    for move, change in reversed(memory):
        shares.append((move * gradient).sum() / (move * change).sum())
        gradient = gradient - shares[-1] * change
    direction = point.newton(peaked, gradient)
    for (move, change), share in zip(memory, reversed(shares), strict=True):
        direction += (share - (change * direction).sum() / (move * change).sum()) * move
    return -direction


def _search(
    recording: Recording, point: Point, peaked: NDArray[Any], move: Floats
) -> tuple[Point, Floats] | None:
    move = move / max(1.0, np.sqrt(np.square(move).sum(axis=1).max()))
    for _ in range(12):
        turn = np.eye(len(move)) + move
        trial = Point.at(recording, turn @ point.W, point.log_volume + np.linalg.slogdet(turn)[1])
        # Near the optimum, the loss changes by less than its rounding.
        if trial.loss(peaked) < point.loss(peaked) + 1e-13 * len(move):
            return trial, move
        move = move / 3
    return None
