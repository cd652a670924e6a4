"""Keeps rounding from swallowing the particles' steps.

A move that is smaller than a coordinate's last place is rounded away. Noise that is larger than
the last place prevents that: it dithers the rounding, which then loses no drift on average.
"""

import math
from typing import Any

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from .energy import Energy

_MOST_PARTICLES = 256  # that are looked at
# Sizes in units in the last place: the noise that float32 needs, and the move that float64 needs.
_FLOAT32_NOISE, _FLOAT64_MOVE = 256, 16
_FEW_STEPS = 4  # so short a run is not checked


def working_dtype(energy: Energy, x: Floats, step: float) -> np.dtype[Any]:
    """Return the precision of x if steady noise dithers float32 on every axis, and else float64."""
    if energy._temperature_varies:
        return np.dtype(np.float64)
    last_places = np.finfo(np.float32).eps * np.abs(thinned(x, _MOST_PARTICLES)).max(axis=0)
    is_dithered = _noise(energy, x, step) > _FLOAT32_NOISE * last_places
    return x.dtype if is_dithered.all() else np.dtype(np.float64)


def check_rounding(energy: Energy, x: Floats, t: float, step: float) -> None:
    """Raise a ValueError if, on some axis, float64 would lose moves that add up to something."""
    some, eps = x[:_MOST_PARTICLES].astype(float), float(np.finfo(np.float64).eps)
    least_move = _FLOAT64_MOVE * eps * np.abs(some).mean(axis=0)
    noise = _noise(energy, x, step)
    if t < _FEW_STEPS * step or (noise >= least_move).all():
        return
    with np.errstate(all="ignore"):
        drift = step * np.abs(
            (energy.potential + energy.force).gradient(some)
            + energy.interaction.gradient(some - some.mean(axis=0))
        ).mean(axis=0)
    move = np.maximum(noise, drift)
    distance_moved = noise * math.sqrt(t / step) + drift * t / step
    if ((move < least_move) & (distance_moved > least_move)).any():
        raise ValueError(
            f"step {step:g} moves the particles by less than float64 keeps in rounding; use a "
            "larger step"
        )


def _noise(energy: Energy, x: Floats, step: float) -> Floats:
    """Return √(2τ·step), the size of the first step's noise, on each axis."""
    return np.asarray(np.sqrt(2 * step * energy._temperatures(np.zeros(1), x.shape[1])[0]))
