"""Chooses SGD's step when the user gives none."""

import math

from .sgd_settings import SgdSettings
from .stiffness import CurvatureProbe

_LARGEST_DEFAULT = 0.1  # of the step times the rate of a, however flat the loss is
_STEP_TIMES_CURVATURE = 0.5  # a quarter of the edge of stability, 2
_NORMALISED_MOVE = 0.01  # how far a normalised step may move a pre-activation or a prediction


def round_down(step: float) -> float:
    """The largest number of the form 1, 2 or 5 times a power of ten that is at most `step`."""
    exponent = math.floor(math.log10(step))
    choices = (
        float(f"{digit}e{power}") for digit in (1, 2, 5) for power in (exponent - 1, exponent)
    )
    return max(choice for choice in choices if choice <= step)


def default_step(settings: SgdSettings) -> float:
    """A round step that is stable, and that keeps any normalised moves small."""
    motion, schedule = settings.motion, settings.schedule
    speed = schedule.constant or max(1.0, schedule.largest(settings.t))
    stiff = settings.stiff_parts
    probe = CurvatureProbe(stiff.net.representative, stiff.data.probe_sample, stiff.motion.rates)
    step = settings.optimizer._longest_accurate_step(motion) / speed
    if any(sizes := settings.optimizer._entry_sizes(settings.net)):
        # A normalised step moves each weight by about its entry's size, whatever the curvature is.
        a_move, w_move, b_move = (
            rate * size for rate, size in zip(motion.rates, sizes, strict=True)
        )
        sensitivity = max(1.0, settings.net.alpha) * (
            max(a_move, w_move * probe.input_size, b_move) or 1
        )
        step = min(step, _NORMALISED_MOVE / (speed * sensitivity))
    if settings.feels_curvature:
        step = min(step, _stable_step(stiff, probe, speed))
    return round_down(step)


def _stable_step(settings: SgdSettings, probe: CurvatureProbe, speed: float) -> float:
    """A quarter of the edge of stability, for the largest curvature and ξ that the run may meet."""
    motion = settings.motion
    # Noise adds to each weight's variance its rate times 2τt, or τ/λ under weight decay.
    pairs = zip(motion.rates, motion.weight_decay, strict=True)
    slowest_decay = min((rate * decay for rate, decay in pairs if rate), default=0.0)
    variance_per_temperature = (
        1 / slowest_decay if slowest_decay > 1e-100 else 2 * settings.t * speed
    )
    diffusion = settings.temperature.largest(settings.t) * variance_per_temperature
    curvature = probe.curvature(settings.batch, diffusion)
    curvature += motion.fastest_decay
    if not math.isfinite(curvature):
        raise ValueError("the network overflows on this data; scale the data, or use float64")
    leading_rate = motion.rates[0] or max(motion.rates) or 1
    least_curvature = _STEP_TIMES_CURVATURE * leading_rate / _LARGEST_DEFAULT
    return _STEP_TIMES_CURVATURE / (speed * settings.stiffness(max(curvature, least_curvature)))
