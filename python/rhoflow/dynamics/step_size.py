"""SGD's default step."""

import math

from .optimizers import Adam
from .sgd_settings import SgdSettings
from .stiffness import Probe

_LARGEST_DEFAULT = 0.1


def round_down(step: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(step))
    choices = (
        float(f"{digit}e{power}") for digit in (1, 2, 5) for power in (exponent - 1, exponent)
    )
    return max(choice for choice in choices if choice <= step)


def default_step(settings: SgdSettings) -> float:
    """A quarter of the edge of stability, 2/λ, for the largest curvature λ that the run meets."""
    motion, speed = settings.motion, max(1.0, settings.schedule.largest(settings.t))
    probe = Probe(settings.net._stand_in, settings.data._probe, motion.rates)
    if isinstance(settings.optimizer, Adam):
        # Adam moves every weight by about the step: let that move z and f by a hundredth.
        reach = max(1.0, probe.input_size) * max(1.0, settings.net.alpha) * max(1.0, *motion.rates)
        return round_down(0.01 / (speed * reach))

    # Noise spreads each weight by 2τt, or by τ/λ under weight decay.
    decay = min(motion.weight_decay[: len(settings.net._columns)])
    span = 1 / decay if decay > 1e-30 else 2 * settings.t * speed * max(motion.rates)
    curvature = probe.curvature(settings.batch, settings.temperature.largest(settings.t) * span)
    curvature += motion.pull
    if not math.isfinite(curvature):
        raise ValueError("the network overflows on this data; scale the data, or use float64")
    return round_down(0.5 / (speed * settings.gain * max(curvature, 0.5 / _LARGEST_DEFAULT)))
