"""Chooses SGD's step when the user gives none."""

import math

from .optimizers import Adam
from .sgd_settings import SgdSettings
from .stiffness import CurvatureProbe

_LARGEST_DEFAULT = 0.1  # of the step times the rate of a, however flat the loss is
_STEP_TIMES_CURVATURE = 0.5  # a quarter of the edge of stability, 2
_ADAM_MOVE = 0.01  # how far one of Adam's steps may move a pre-activation or a prediction


def round_down(step: float) -> float:
    """The largest number of the form 1, 2 or 5 times a power of ten that is at most `step`."""
    exponent = math.floor(math.log10(step))
    choices = (
        float(f"{digit}e{power}") for digit in (1, 2, 5) for power in (exponent - 1, exponent)
    )
    return max(choice for choice in choices if choice <= step)


def default_step(settings: SgdSettings) -> float:
    """A round step within a quarter of 2/κ, for the largest curvature κ that the run may meet."""
    motion, schedule = settings.motion, settings.schedule
    speed = schedule.constant or max(1.0, schedule.largest(settings.t))
    a_rate, w_rate, b_rate = motion.rates
    probe = CurvatureProbe(settings.net.representative, settings.data.probe_sample, motion.rates)
    if isinstance(settings.optimizer, Adam):
        # Adam moves every weight by about the step, whatever the curvature is.
        sensitivity = max(1.0, settings.net.alpha) * (
            max(a_rate, w_rate * probe.input_size, b_rate) or 1
        )
        return round_down(_ADAM_MOVE / (speed * sensitivity))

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
    least_curvature = _STEP_TIMES_CURVATURE * (a_rate or max(motion.rates) or 1) / _LARGEST_DEFAULT
    stiffness = speed * settings.momentum_gain * max(curvature, least_curvature)
    return round_down(_STEP_TIMES_CURVATURE / stiffness)
