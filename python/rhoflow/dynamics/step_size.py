"""SGD's default step, and the check that a step is not lost in rounding."""

import math

import numpy as np

from ..network import PARTS
from ..quantities import velocity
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
    probe = Probe(settings.net, settings.rows, motion.rates)
    if isinstance(settings.optimizer, Adam):
        # Adam moves every weight by about the step: let that move z and f by a hundredth.
        reach = max(1.0, probe.input_size) * max(1.0, settings.net.alpha) * max(1.0, *motion.rates)
        return round_down(0.01 / (speed * reach))

    # Noise spreads each weight by 2τt, or by τ/λ under weight decay.
    decay = min(
        d
        for d, part in zip(motion.weight_decay, PARTS, strict=True)
        if part in settings.net._columns
    )
    span = 1 / decay if decay else 2 * settings.t * speed * max(motion.rates)
    curvature = probe.curvature(settings.batch, settings.temperature.largest(settings.t) * span)
    curvature += max(np.multiply(motion.rates, motion.weight_decay))
    if not math.isfinite(curvature):
        raise ValueError("the network overflows on this data; scale the data, or use float64")
    return round_down(0.5 / (speed * settings.gain * max(curvature, 0.5 / _LARGEST_DEFAULT)))


def check_rounding(settings: SgdSettings, step: float) -> None:
    """Refuse a run whose updates vanish when they are added to the weights."""
    net, data, steps = settings.net, settings.rows, settings.t / step
    eps = 2.0**-23 if net.theta.itemsize == 4 else 2.0**-52
    # Noise dithers the rounding, which then loses nothing on average.
    if (
        steps < 4
        or settings.noisy
        or (eps < 1e-10 and step > 1e-9 and settings.schedule.constant == 1)
    ):
        return

    # A few particles on a few rows tell the size of an update well enough.
    few = net._moved_to(net.theta[:64])
    if net.given_mass is not None and net.width > few.width:
        few._set(given_mass=None)
    rows = (
        data if len(data) <= 32 else data._rows(np.linspace(0, len(data) - 1, 32).astype(np.intp))
    )
    spread = math.sqrt(max(1.0, len(rows) / (settings.batch or len(data))))
    speeds = np.abs(velocity(few, rows)).sum(axis=0).tolist()
    sizes = np.abs(few.theta).sum(axis=0).tolist()

    clock = step * settings.gain * settings.schedule.largest(settings.t)
    changes = {}
    motion = settings.motion
    for (part, columns), rate, decay in zip(
        net._columns.items(), motion.rates, motion.weight_decay, strict=False
    ):
        size, speed = sum(sizes[columns]), spread * sum(speeds[columns])
        if isinstance(settings.optimizer, Adam) and speed > 0:
            speed = few.theta[:, columns].size
        relative = speed / size + decay if size else math.inf
        if rate > 0 and relative > 1e3 * eps:  # else the part is at rest, to rounding
            changes[part] = clock * rate * relative

    fastest = max(changes.values(), default=0.0)
    for part, change in changes.items():
        all_stall = change == fastest and change < 4 * eps and steps * change > 4 * eps
        if all_stall or (change < eps / 2 and steps * change > 1e-2):
            raise ValueError(
                f"step {step:g} changes {part} by about {change:.0e} of itself, which {net.dtype} "
                f"loses in rounding; use {'float64 or ' if eps > 1e-10 else ''}a larger step"
            )
