"""Steppers that take Euler steps along the natural gradient, up to an end time.

`SolvedSteps` solves for each natural step. `AdaptiveSteps` keeps a running inverse of G instead.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base import checks as check
from .._base.blow_up import has_blown_up
from .._base.checks import Floats
from .._base.schedules import TimeFunction
from ..data.dataset import Dataset
from ..models.activations import FitError
from ..models.network import Network
from ..objectives import Data
from ..runs.fixed_steps import Attempt, FixedStepper
from ..runs.scores import loss_scale
from ..training.default_step import round_down
from .problem import Problem
from .solvers import Solver

METHOD = "natural gradient"
_SAMPLES_AT_ONCE = 2048  # drawn together for the adaptive method, which takes one a step
_RUNAWAY = 1e4  # a run whose loss ends at this many times its natural scale has blown up


class Settings(NamedTuple):
    """The checked arguments of `natural_gradient` that both steppers need."""

    net: Network
    data: Data
    t: float
    step: float
    damping: float
    schedule: TimeFunction
    seed: int

    def draw(self, count: int, number: int) -> Dataset:
        """Draw `count` random samples. The seed and the draw's `number` determine which."""
        data = self.data
        if isinstance(data, Dataset):
            return data.resampled(count, np.random.default_rng([self.seed, number]))
        return data.with_all_classes(data.sample_block(count, self.seed, number), self.net)


class _NaturalStepper(FixedStepper[Network]):
    """What the two steppers share. They work on `exact`, the start in float64."""

    method, least_at_once = METHOD, 1

    def __init__(self, settings: Settings, seconds_a_step: float) -> None:
        super().__init__(settings.t, settings.step, seconds_a_step)
        self.settings, self.exact = settings, settings.net.in_float64()

    def stats(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "steps": self.reached,
            "evaluations": self.reached,
            "step": self.step,
            "damping": settings.damping,
            "seed": settings.seed,
        }

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        return last_loss > _RUNAWAY * loss_scale(self.settings.data, first_loss)

    def advice(self) -> str:
        return (
            f"Try step={round_down(self.step / 4):g}, or more damping than "
            f"{self.settings.damping:g}."
        )

    def _step_sizes(self, count: int) -> Floats:
        """The lengths, times the schedule, of the `count` steps after the committed state."""
        sizes = self.step * self.settings.schedule((self.committed + np.arange(count)) * self.step)
        sizes[-1:] *= self.share_of_step(self.committed + count)
        return sizes

    def _network_at(self, theta: Floats) -> Network:
        """The network with these particles, in the start's precision."""
        with np.errstate(over="ignore"):
            return self.settings.net.moved_to(theta.astype(self.settings.net.dtype))


class _Committed(NamedTuple):
    """The state of `SolvedSteps`. Its fields are stored names."""

    reached: int  # the number of steps
    theta: Floats
    iterating_pays: bool  # the solver's choice of route, which it carries from step to step


class SolvedSteps(_NaturalStepper):
    """Solves for the natural step at each step, on all the data or on a new batch."""

    def __init__(self, settings: Settings, solver: Solver, batch: int | None) -> None:
        super().__init__(settings, 1.0)
        self.solver, self.batch, self.trial = solver, batch, self.exact.theta
        self._committed = _Committed(0, self.exact.theta, iterating_pays=True)

    def state(self) -> dict[str, Any]:
        return self._committed._asdict()

    def restore(self, state: dict[str, Any]) -> None:
        self._committed = _Committed(**state)
        self.committed = self.reached = self._committed.reached
        self.trial = self._committed.theta

    def stats(self) -> dict[str, Any]:
        return super().stats() | {"route": self.solver.route, "products": self.solver.products}

    def attempt(self, count: int) -> Attempt:
        self.trial, settings = self._committed.theta, self.settings
        self.solver.iterating_pays = self._committed.iterating_pays
        for done, size in enumerate(self._step_sizes(count)):
            data = (
                settings.data
                if self.batch is None
                else settings.draw(self.batch, self.committed + done)
            )
            problem = Problem(self.exact.moved_to(self.trial), data)
            try:
                with np.errstate(all="ignore"):
                    moved = self.trial + size * problem.unpacked(
                        self.solver.system(problem).solve(settings.damping)
                    )
            except FitError:
                return Attempt(done)
            if has_blown_up(moved):
                return Attempt(done)
            self.trial = moved
        return Attempt(count)

    def commit(self) -> None:
        self._committed = _Committed(self.reached, self.trial, self.solver.iterating_pays)

    def current(self, *, trial: bool) -> Network:
        return self._network_at(self.trial if trial else self._committed.theta)


class AdaptiveSteps(_NaturalStepper):
    """Takes one sample a step in the core, which keeps a running inverse of the Fisher matrix.

    Args:
        settings: The run's arguments.
        size: The number P of trainable parameters.
        forgetting: Each new sample's share of the running Fisher matrix.
        scale: The network's `kernel_scale`, which sets the size of the first Fisher matrix.
    """

    def __init__(self, settings: Settings, size: int, forgetting: float, scale: float) -> None:
        super().__init__(settings, 1e-6 + 1e-9 * size**2)
        check.fits_in_memory(
            f"the inverse Fisher matrix of {size:,} parameters",
            16.0 * size**2,
            "take method='exact' or 'kfac'",
        )
        net, moving = self.exact, [rate > 0 for rate in self.exact.layout.rates()]
        self.native = _core.AdaptiveNatural(
            net.theta,
            net.mass,
            net.outputs or 1,
            net.has_bias,
            net.alpha,
            moving,
            settings.damping,
            forgetting,
            scale + settings.damping,
            settings.seed,
        )
        self.forgetting, self.draw = forgetting, lru_cache(1)(settings.draw)

    def state(self) -> dict[str, Any]:
        return self.native.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.native.restore(state)
        self.committed = self.reached = state["step"]

    def stats(self) -> dict[str, Any]:
        return super().stats() | {"forgetting": self.forgetting}

    def prepare_steps(self) -> int:
        return _SAMPLES_AT_ONCE - self.committed % _SAMPLES_AT_ONCE

    def attempt(self, count: int) -> Attempt:
        samples = self.draw(_SAMPLES_AT_ONCE, self.committed // _SAMPLES_AT_ONCE).native_for(
            self.exact
        )
        sizes = self._step_sizes(count)
        try:
            taken = self.exact.with_native_activation(
                lambda sigma: self.native.attempt(sigma, samples, sizes)
            )
            return Attempt(taken)
        except FitError as error:
            return Attempt(0, str(error))

    def commit(self) -> None:
        self.native.commit()

    def current(self, *, trial: bool) -> Network:
        return self._network_at(self.native.theta(trial))
