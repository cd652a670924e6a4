"""Keeps rounding from swallowing the particles' steps."""

import math
from typing import Any

import numpy as np

from .._base.arrays import thinned
from .._base.checks import Floats
from .energy import Energy


def working_dtype(energy: Energy, x: Floats, step: float) -> np.dtype[Any]:
    """float32 only where noise dithers its rounding. Without that, slow particles would stall."""
    if energy._cools:
        return np.dtype(np.float64)
    last_places = np.finfo(np.float32).eps * np.abs(thinned(x, 256)).max(axis=0)
    is_dithered = _noise(energy, x, step) > 256 * last_places
    return x.dtype if is_dithered.all() else np.dtype(np.float64)


def _noise(energy: Energy, x: Floats, step: float) -> Floats:
    """The size of the first step's noise, on each axis."""
    return np.asarray(np.sqrt(2 * step * energy._temperatures(np.zeros(1), x.shape[1])[0]))


def check_rounding(energy: Energy, x: Floats, t: float, step: float) -> None:
    """On each axis a step must not vanish when it is added to the particles."""
    some, eps = x[:256].astype(float), float(np.finfo(np.float64).eps)
    sizes = np.abs(some).mean(axis=0)
    # Noise of a few units in the last place dithers the rounding, which then loses no drift.
    noise = _noise(energy, x, step)
    if t < 4 * step or (noise >= 16 * eps * sizes).all():
        return
    with np.errstate(all="ignore"):
        drift = step * np.abs(
            (energy.potential + energy.force).gradient(some)
            + energy.interaction.gradient(some - some.mean(axis=0))
        ).mean(axis=0)
    moves, travel = np.maximum(noise, drift), noise * math.sqrt(t / step) + drift * t / step
    if ((moves < 16 * eps * sizes) & (travel > 16 * eps * sizes)).any():
        raise ValueError(
            f"step {step:g} moves the particles by less than float64 keeps in rounding; use a "
            "larger step"
        )
