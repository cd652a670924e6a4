"""SGD's default step."""

import math

from .optimizers import Adam
from .sgd_settings import SgdSettings
from .stiffness import Probe

_LARGEST_DEFAULT = 0.1  # in the time that the rate of a sets


def round_down(step: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(step))
    choices = (
        float(f"{digit}e{power}") for digit in (1, 2, 5) for power in (exponent - 1, exponent)
    )
    return max(choice for choice in choices if choice <= step)


def default_step(settings: SgdSettings) -> float:
    """A quarter of the edge of stability, 2/λ, for the largest curvature λ that the run meets."""
    motion, schedule = settings.motion, settings.schedule
    speed = schedule.constant or max(1.0, schedule.largest(settings.t))
    a_rate, w_rate, b_rate = motion.rates
    probe = Probe(settings.net.representative, settings.data.probe_sample, motion.rates)
    if isinstance(settings.optimizer, Adam):
        # Adam moves every weight by about the step: let that move z and f by a hundredth.
        reach = max(1.0, settings.net.alpha) * (max(a_rate, w_rate * probe.input_size, b_rate) or 1)
        return round_down(0.01 / (speed * reach))

    # Noise spreads each weight by its rate times 2τt, or by τ/λ under weight decay.
    pairs = zip(motion.rates, motion.weight_decay, strict=True)
    slowest_decay = min((rate * decay for rate, decay in pairs if rate), default=0.0)
    span = 1 / slowest_decay if slowest_decay > 1e-100 else 2 * settings.t * speed
    curvature = probe.curvature(settings.batch, settings.temperature.largest(settings.t) * span)
    curvature += motion.fastest_decay
    if not math.isfinite(curvature):
        raise ValueError("the network overflows on this data; scale the data, or use float64")
    least_curvature = 0.5 * (a_rate or max(motion.rates) or 1) / _LARGEST_DEFAULT
    return round_down(0.5 / (speed * settings.gain * max(curvature, least_curvature)))
