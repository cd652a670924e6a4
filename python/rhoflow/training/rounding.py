"""Refuses a run that its precision cannot carry."""

import math

import numpy as np

from .._base.arrays import rms, thinned
from ..data.dataset import Dataset
from ..models.network import Network
from ..models.particles import ParticlesT
from ..objectives import Forces, objective_of
from .optimizers import Adam
from .sgd_settings import SgdSettings

_MOST_NOISE = 3e-3  # that rounding may add to SGD's predictions, as a share of the targets' size
_LARGEST_VALUE = 1e9  # of a unit, by which float64 is spared a closer look
# The least relative update that counts. In float32 the core carries or dithers the rounding.
_LEAST_UPDATE = {4: 2.0**-44, 8: 2.0**-52}


def check_resolution(net: ParticlesT, objective: Forces[ParticlesT], tol: float) -> None:
    """A flow cannot meet a `tol` below what rounding the weights does to the predictions."""
    eps = 2.0**-23 if net.dtype.itemsize == 4 else 2.0**-52
    if eps * net.alpha < 1e-6 * tol * objective.scale:
        return
    half_of_them = np.random.default_rng(0).integers(2, size=net.theta.shape, dtype=bool)
    nudged = net.moved_to(np.where(half_of_them, np.nextafter(net.theta, np.inf), net.theta))
    exact = objective.probe_predictions(net).astype(float)
    level = max(objective.scale, 0.1 * rms(exact))
    noise = rms(objective.probe_predictions(nudged) - exact) / level
    if 2 * noise > tol:
        raise ValueError(
            f"in {net.dtype} at alpha={net.alpha:g}, rounding moves the predictions by {noise:.0e} "
            f"of the targets' size, too much for tol={tol:g}; use "
            f"{'float64 or ' * (eps > 1e-10)}a larger tol"
        )


def needs_carry(settings: SgdSettings, step: float) -> bool:
    """Whether dithered rounding would be too rough. It adds a random walk in the last place.

    That must stay far below the updates, and it moves f by α/√N times as much as a weight.
    """
    net, rate = settings.net, min(filter(None, settings.motion.rates), default=1.0)
    is_fine = step * rate * (settings.schedule.constant or 1.0) < 2.0**-18
    return net.dtype.itemsize == 4 and (is_fine or net.alpha > 16 * math.sqrt(net.total_width))


def check_rounding(settings: SgdSettings, step: float) -> None:
    """Rounding must neither drown SGD's predictions nor swallow its updates."""
    if settings.t >= 4 * step:
        _check_predictions(settings.net, settings.data.probe_sample)
        if not settings.noisy:  # noise dithers the rounding, which then loses nothing on average
            _check_updates(settings, step)


def _check_predictions(net: Network, data: Dataset) -> None:
    """The units' shares of f may be far larger than their sum, and each is rounded."""
    eps, some = float(np.finfo(net.dtype).eps), thinned(net.theta, 64)
    if (
        _LARGEST_VALUE * eps * net.alpha * float(np.abs(some).max())
        < _MOST_NOISE * data.target_scale
    ):
        return
    X = np.ascontiguousarray(thinned(data.X, 16))
    with np.errstate(all="ignore"):
        few = net.moved_to(some, thinned(net.mass, 64))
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
    dtype, steps = settings.net.dtype, settings.t / step
    single, eps = dtype.itemsize == 4, _LEAST_UPDATE[dtype.itemsize]
    clock = step * settings.gain * settings.schedule.largest(settings.t)
    # The predictions feel a change in the weights α times over.
    gain = max(settings.net.alpha, 1.0)
    if clock * min(filter(None, settings.motion.rates), default=1) > 4e6 * eps * gain:
        return

    # A part slower than this is at rest, to rounding.
    changes = {
        part: clock * rate * speed
        for part, rate, speed in _speeds(settings)
        if gain * speed > 1e3 * np.finfo(dtype).eps
    }
    fastest = max(changes.values(), default=0.0)
    # Updates of k units in the last place leave an error near 0.1/k of the targets by t = 20.
    # Slower modes, of rate 1/t, get updates smaller by √t.
    needed = 4.0 if gain == 1 else min(4 * gain, 64) * math.sqrt(max(steps * clock / 20, 1))
    for part, change in changes.items():
        too_few, travel = change < needed * eps, gain * steps * change
        if (change == fastest and too_few and travel > 4 * eps) or (
            change < eps / 2 and travel > 1e-2
        ):
            scale = f" at alpha={gain:g}" * (gain > 1)
            raise ValueError(
                f"step {step:g}{scale} changes {part} by about {change:.0e} of itself, which "
                f"{dtype} loses in rounding; use {'float64 or ' * single}a larger step"
            )


def _speeds(settings: SgdSettings) -> list[tuple[str, float, float]]:
    """Each part with its rate and its speed relative to its size, from a few particles and rows."""
    net, data, motion = settings.net, settings.data.probe_sample, settings.motion
    count = min(net.width, 64)
    # A large α may start far off, and needs its precision once the residual is as small as y.
    mass = net.mass.sum() / count if net.alpha <= 1 else 0.0
    few = net.moved_to(net.theta[:count], np.full(count, mass))
    rows = data.subset(np.linspace(0, len(data) - 1, min(len(data), 32)).astype(np.intp))
    # A small batch's velocity is larger than the mean over these rows.
    spread = math.sqrt(max(1.0, len(rows) / (settings.batch or len(data))))
    velocities, speeds = np.abs(objective_of(few, rows, shared=True).velocity(few)) * spread, []
    if isinstance(settings.optimizer, Adam):
        velocities = np.sign(velocities)
    for (part, columns), rate, decay in zip(
        net.layout.columns.items(), motion.rates, motion.weight_decay, strict=False
    ):
        size = float(np.abs(few.theta[:, columns]).sum())
        if rate > 0:
            speed = float(velocities[:, columns].sum()) / size + decay if size else math.inf
            speeds.append((part, rate, speed))
    return speeds
