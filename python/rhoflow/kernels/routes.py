"""The routes that solve the kernel limit at once, behind one interface, and the choice of one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

import numpy as np

from .._base.arrays import thinned
from . import features
from .equilibrium import NewtonSolver
from .finite import FiniteKernel
from .modes import EPS, LONG_TIME, gains, horizon, norm
from .predictor import KernelPredictor

_SMALL_WORK = 2e8  # multiply-adds to factorise 600 by 600, which is too quick to be worth avoiding
_PROBE_SAMPLES = 64  # for the kernel's trace, which is needed only roughly


class KernelFlowRoute(ABC):
    """One way to compute the whole path of the kernel limit from a start.

    The caller runs `solve` to its end, and may then ask for states in any order. Times are readings
    of the flow's own clock, which is ∫ξ dt under a schedule ξ.
    """

    @abstractmethod
    def solve(self) -> Generator[float, None, None]:
        """Do the work. Now and then it yields the share that is done, from 0 to 1."""

    @abstractmethod
    def at(self, t: float) -> KernelPredictor:
        """The state at time t, which is no later than the end that the route was made for."""

    @abstractmethod
    def error_at(self, t: float) -> float:
        """An estimate of the error in the training predictions at time t, to compare with `tol`."""

    @abstractmethod
    def stats(self) -> dict[str, Any]:
        """Entries for `run.stats`: at least the "route" taken, its "steps" and its "error"."""


def route_for(start: KernelPredictor, end: float, *, end_only: bool) -> KernelFlowRoute:
    """Choose the route for the flow from `start` up to the time `end`.

    With `end_only`, no state between the start and the end will be asked for. Anything but plain
    least squares has a route only to its equilibrium.
    """
    if not start.data.is_least_squares:
        return NewtonRoute(start)
    by_kernel = KernelRoute(start, end, end_only=end_only)
    if not (isinstance(start._kernel, FiniteKernel) and features.only_a_moves(start.rates)):
        return by_kernel
    samples, width = len(start.data), start.template.width
    if features.factorisation_work(samples, width) <= _SMALL_WORK:
        return FeatureRoute(start, end)
    # With more samples than features the kernel has null modes, which late in the flow cannot be
    # told from small real ones. With fewer it may be well conditioned, so it is tried first.
    if samples >= width and _reaches_lost_modes(start, end) and _features_fit(start):
        return FeatureRoute(start, end)
    return CheckedKernelRoute(by_kernel)


class NewtonRoute(KernelFlowRoute):
    """Finds the equilibrium under a ridge, for any loss. It gives no state before t = inf."""

    def __init__(self, start: KernelPredictor) -> None:
        self.start, self.newton = start, NewtonSolver(start)

    def solve(self) -> Generator[float, None, None]:
        self.path = yield from self.newton.solve()

    def at(self, t: float) -> KernelPredictor:
        return self.start._at(t, *self.path(t))

    def error_at(self, t: float) -> float:
        return self.newton.error

    def stats(self) -> dict[str, Any]:
        return {"route": self.newton.route, "steps": self.newton.steps, "error": self.newton.error}


class KernelRoute(KernelFlowRoute):
    """Solves the square loss from the kernel, by a dense factorisation or by Lanczos's method."""

    def __init__(self, start: KernelPredictor, end: float, *, end_only: bool) -> None:
        self.start, self.flow, self.end_only = start, start._linear_flow(end), end_only

    def solve(self) -> Generator[float, None, None]:
        residual = self.start._as_columns(self.start._first_residual)
        self.path = yield from self.flow.solve(residual, end_only=self.end_only)

    def at(self, t: float) -> KernelPredictor:
        return self.start._at(t, *self.path(t))

    def error_at(self, t: float) -> float:
        return self.flow.error_at(t)

    def stats(self) -> dict[str, Any]:
        return {"route": self.flow.route, "steps": self.flow.steps, "error": self.flow.error}


class FeatureRoute(KernelFlowRoute):
    """Solves the square loss when only a moves, from the singular values of the features."""

    NAME = "features"

    def __init__(self, start: KernelPredictor, end: float) -> None:
        self.start, self.end = start, end
        self.scales = np.sqrt(start.rates[0] * start.template.mass)
        self.solved: dict[str, Any] = {"steps": 0, "error": 0.0}

    def solve(self) -> Generator[float, None, None]:
        start, residual = self.start, self.start._first_residual
        self.outputs = slice(residual.shape[1])
        self.modes = yield from features.factorise(start.template, start._X, self.scales, residual)
        self.solved = {"steps": 0, "error": self.error_at(self.end), "rank": self.modes.rank}

    def at(self, t: float) -> KernelPredictor:
        start, modes = self.start, self.modes
        loads, mode_gains = modes.loads[:, self.outputs], modes.gains(t, start.ridge)
        # With g the gains and g₀ that of a null mode, nβ = g₀r + U(g − g₀)Uᵀr. Since U = BV/s,
        # the second term is a sum of features, as the change in the predictions is.
        null_gain = self._null_gain(t)
        weights = self.scales[:, None] * modes.weights(mode_gains * loads)
        dual = modes.vectors @ ((mode_gains - null_gain) * loads / modes.values[:, None])
        both = np.hstack([weights, self.scales[:, None] * dual])
        change, in_span = np.hsplit(features.feature_sums(start.template, start._X, both), 2)
        coefficients = (null_gain * start._first_residual + in_span) / len(start.data)
        return start._at(t, coefficients, change, weights)

    def error_at(self, t: float) -> float:
        start = self.start
        first = norm(start._first_residual) / math.sqrt(len(start.data))
        if t == 0 or first == 0:
            return 0.0
        in_start = self.modes.rounding(features.weight_norm(start.template, start.rates[0]))
        return (self.modes.error(self.outputs, t, start.ridge) + in_start) / first

    def stats(self) -> dict[str, Any]:
        return {"route": self.NAME, **self.solved}

    def _null_gain(self, t: float) -> float:
        """The gain of β along null modes, which never moves f, or 0 if it would swamp the rest."""
        gain, top = float(gains(self.start.ridge, t)), float(self.modes.values.max(initial=0)) ** 2
        largest = 1 / EPS if self.start.ridge else LONG_TIME
        if self.modes.rank == len(self.start.data) or math.isinf(gain) or gain * top > largest:
            return 0.0
        return gain


class CheckedKernelRoute(KernelFlowRoute):
    """Tries the kernel first, and factorises the features only if the kernel misses `tol`.

    It serves where only a moves, but the features are so many that factorising them is slow.
    """

    def __init__(self, by_kernel: KernelRoute) -> None:
        self.by_kernel, self.error = by_kernel, 0.0
        self.chosen: KernelFlowRoute = by_kernel

    def solve(self) -> Generator[float, None, None]:
        yield from self.by_kernel.solve()
        start, end = self.by_kernel.start, self.by_kernel.flow.end
        if self.error_at(end) > start.tol and _features_fit(start):
            del self.by_kernel  # its factors or Lanczos vectors make room for the features
            self.chosen = FeatureRoute(start, end)
            yield from self.chosen.solve()
        self.error = self.error_at(end)

    def at(self, t: float) -> KernelPredictor:
        return self.chosen.at(t)

    def error_at(self, t: float) -> float:
        if isinstance(self.chosen, KernelRoute):
            return self.chosen.flow.error_at(t, trust_gap=False)
        return self.chosen.error_at(t)

    def stats(self) -> dict[str, Any]:
        return self.chosen.stats() | {"error": self.error}


def _reaches_lost_modes(start: KernelPredictor, end: float) -> bool:
    """Whether the flow lasts long enough to feel the rounding of the kernel."""
    values = start.template.unit_values(thinned(start._X, _PROBE_SAMPLES))
    trace = start.rates[0] * float(np.square(values).mean(axis=0) @ start.template.mass)  # of H/n
    return trace * horizon(end, start.ridge) > min(LONG_TIME, start.tol / EPS)


def _features_fit(start: KernelPredictor) -> bool:
    """Whether there is enough memory to factorise the features."""
    try:
        features.check_memory(len(start.data), start.template.width)
    except MemoryError:
        return False
    return True
