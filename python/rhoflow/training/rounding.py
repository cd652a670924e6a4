"""Checks that refuse a run whose result would be lost in rounding errors."""

import math

import numpy as np

from .._base.arrays import rms, thinned
from ..data.dataset import Dataset
from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Forces, objective_of
from .sgd_settings import SgdSettings

_MOST_NOISE = 3e-3  # that rounding may add to SGD's predictions, as a share of the targets' size
# No unit's value is taken to exceed this, which spares most float64 runs a closer look.
_LARGEST_VALUE = 1e9
# The least relative update that has an effect, by the bytes in a float. It is far below float32's
# precision, because there the core carries the rounding errors forward or dithers them.
_LEAST_UPDATE = {4: 2.0**-44, 8: 2.0**-52}
# Dithering is too rough for a step below the first number, or for α above the second times √N.
_FINEST_DITHERED_STEP, _LARGEST_DITHERED_ALPHA = 2.0**-18, 16
# The checks look at this many particles, and at these many samples for predictions and for speeds.
_PARTICLES, _PREDICTION_SAMPLES, _SPEED_SAMPLES = 64, 16, 32


def check_resolution(net: ParticlesT, objective: Forces[ParticlesT], tol: float) -> None:
    """Refuse a flow's `tol` if rounding the weights moves the predictions by half as much.

    The effect is measured by moving a random half of the weights by one unit in the last place.
    """
    eps = 2.0**-23 if net.dtype.itemsize == 4 else 2.0**-52
    if eps * net.alpha < 1e-6 * tol * objective.scale:
        return
    half_of_them = np.random.default_rng(0).integers(2, size=net.theta.shape, dtype=bool)
    nudged = net.moved_to(np.where(half_of_them, np.nextafter(net.theta, np.inf), net.theta))
    exact = objective.probe_predictions(net).astype(float)
    level = max(objective.scale, 0.1 * rms(exact))
    noise = rms(objective.probe_predictions(nudged) - exact) / level
    if 2 * noise > tol:
        advice = "float64 or a larger tol" if net.dtype.itemsize == 4 else "a larger tol"
        raise ValueError(
            f"in {net.dtype} at alpha={net.alpha:g}, rounding moves the predictions by {noise:.0e} "
            f"of the targets' size, too much for tol={tol:g}; use {advice}"
        )


def needs_carry(settings: SgdSettings, step: float) -> bool:
    """Whether SGD must carry its rounding errors to the next step, since dithering is too rough.

    Dithering adds a random walk in the last place of each weight. That walk must stay far below the
    updates, and it moves f by α/√N times as much as it moves a weight.
    """
    net, rate = settings.net, min(filter(None, settings.motion.rates), default=1.0)
    is_fine = step * rate * (settings.schedule.constant or 1.0) < _FINEST_DITHERED_STEP
    is_sensitive = net.alpha > _LARGEST_DITHERED_ALPHA * math.sqrt(net.total_width)
    return net.dtype.itemsize == 4 and (is_fine or is_sensitive)


def check_rounding(settings: SgdSettings, step: float) -> None:
    """Refuse a run of SGD if rounding would drown its predictions or swallow its updates."""
    if settings.t >= 4 * step:
        _check_predictions(settings.net, settings.data.probe_sample)
        if not settings.noisy:  # noise dithers the rounding, which then loses nothing on average
            _check_updates(settings, step)


def _check_predictions(net: Network, data: Dataset) -> None:
    """Each unit's term in f is rounded, and the terms may be far larger than their sum."""
    eps, some_theta = float(np.finfo(net.dtype).eps), thinned(net.theta, _PARTICLES)
    if (
        _LARGEST_VALUE * eps * net.alpha * float(np.abs(some_theta).max())
        < _MOST_NOISE * data.target_scale
    ):
        return
    X = np.ascontiguousarray(thinned(data.X, _PREDICTION_SAMPLES))
    with np.errstate(all="ignore"):
        few = net.moved_to(some_theta, thinned(net.mass, _PARTICLES))
        shares = net.alpha * few.unit_values(X) * few.mass * np.abs(few.a_matrix).max(axis=1)
        noise = eps * rms(shares.astype(float)) * math.sqrt(net.width)
    # Targets that are all 0 have no size to lose.
    if not noise > _MOST_NOISE * data.target_scale > 0:
        return
    level = max(data.target_scale, 0.1 * rms(net.predict_unchecked(X).astype(float)))
    if noise > _MOST_NOISE * level:
        advice = "use float64" if net.dtype.itemsize == 4 else "use a smaller alpha"
        raise ValueError(
            f"in {net.dtype} at alpha={net.alpha:g}, rounding moves the predictions by "
            f"{noise / level:.0e} of the targets' size; {advice}, or scale the data"
        )


def _check_updates(settings: SgdSettings, step: float) -> None:
    """Refuse a step whose updates to some part are too small beside the part's own size."""
    dtype, steps = settings.net.dtype, settings.t / step
    eps = _LEAST_UPDATE[dtype.itemsize]
    effective_step = step * settings.momentum_gain * settings.schedule.largest(settings.t)
    # The predictions feel a change in the weights α times over.
    gain = max(settings.net.alpha, 1.0)
    if effective_step * min(filter(None, settings.motion.rates), default=1) > 4e6 * eps * gain:
        return

    # This is each part's relative change in one step. Parts that are at rest, to within rounding,
    # are left out.
    changes = {
        part: effective_step * rate * speed
        for part, rate, speed in _speeds(settings)
        if gain * speed > 1e3 * np.finfo(dtype).eps
    }
    fastest = max(changes.values(), default=0.0)
    # Updates of k units in the last place leave an error near 0.1/k of the targets by t = 20.
    # Slower modes, of rate 1/t, get updates smaller by √t.
    needed_ulps = (
        4.0 if gain == 1 else min(4 * gain, 64) * math.sqrt(max(steps * effective_step / 20, 1))
    )
    for part, change in changes.items():
        distance_moved = gain * steps * change  # over the run, as the predictions feel it
        is_too_coarse = (
            change == fastest and change < needed_ulps * eps and distance_moved > 4 * eps
        )
        is_lost = change < eps / 2 and distance_moved > 1e-2
        if is_too_coarse or is_lost:
            scale = f" at alpha={gain:g}" if gain > 1 else ""
            advice = "float64 or a larger step" if dtype.itemsize == 4 else "a larger step"
            raise ValueError(
                f"step {step:g}{scale} changes {part} by about {change:.0e} of itself, which "
                f"{dtype} loses in rounding; use {advice}"
            )


def _speeds(settings: SgdSettings) -> list[tuple[str, float, float]]:
    """(part, rate, speed over size) for each moving part, from a few particles and samples."""
    net, data, motion = settings.net, settings.data.probe_sample, settings.motion
    count = min(net.width, _PARTICLES)
    # With a large α, f may start far from y. Precision is needed later, once the residual is as
    # small as y, so that case is measured with no mass, where the residual is that of f = 0.
    mass = net.mass.sum() / count if net.alpha <= 1 else 0.0
    few = net.moved_to(net.theta[:count], np.full(count, mass))
    samples = data.subset(
        np.linspace(0, len(data) - 1, min(len(data), _SPEED_SAMPLES)).astype(np.intp)
    )
    # A small batch's velocity is larger than the mean over these samples.
    batch_factor = math.sqrt(max(1.0, len(samples) / (settings.batch or len(data))))
    velocities, speeds = (
        np.abs(objective_of(few, samples, shared=True).velocity(few)) * batch_factor,
        [],
    )
    if not settings.feels_curvature:
        velocities = np.sign(velocities)
    for (part, columns), rate, decay in zip(
        net.layout.columns.items(), motion.rates, motion.weight_decay, strict=False
    ):
        size = float(np.abs(few.theta[:, columns]).sum())
        if rate > 0:
            speed = float(velocities[:, columns].sum()) / size + decay if size else math.inf
            speeds.append((part, rate, speed))
    return speeds
