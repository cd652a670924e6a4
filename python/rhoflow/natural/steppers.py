"""Euler steps along the natural step: solved for each batch, or from a running inverse."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as check
from .. import _core
from .._checks import Floats
from ..activations import FitError
from ..dataset import Dataset
from ..dynamics.fixed_steps import FixedStepper
from ..dynamics.scores import loss_scale
from ..dynamics.step_size import round_down
from ..network import Network
from ..objectives import Data
from ..schedules import TimeFunction
from .problem import Problem
from .solvers import Solver

METHOD = "natural gradient"
_SAMPLES_AT_ONCE = 2048


class Settings(NamedTuple):
    net: Network
    data: Data
    t: float
    step: float
    damping: float
    schedule: TimeFunction
    seed: int

    def rows(self, count: int, number: int) -> Dataset:
        """The random rows of one draw."""
        data = self.data
        if isinstance(data, Dataset):
            return data._rows(
                np.random.default_rng([self.seed, number]).integers(len(data), size=count)
            )
        return data._labelled(data._block(count, self.seed, number), self.net)


class _NaturalStepper(FixedStepper[Network]):
    method, least_at_once = METHOD, 1

    def __init__(self, settings: Settings, seconds_a_step: float) -> None:
        super().__init__(settings.t, settings.step, seconds_a_step)
        self.settings, self.exact = settings, settings.net._in_float64()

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
        return last_loss > 1e4 * loss_scale(self.settings.data, first_loss)

    def advice(self) -> str:
        return (
            f"Try step={round_down(self.step / 4):g}, or more damping than "
            f"{self.settings.damping:g}."
        )

    def _sizes(self, count: int) -> Floats:
        sizes = self.step * self.settings.schedule((self.committed + np.arange(count)) * self.step)
        sizes[-1:] *= self._share_of(self.committed + count)
        return sizes

    def _shown(self, theta: Floats) -> Network:
        with np.errstate(over="ignore"):
            return self.settings.net._moved_to(theta.astype(self.settings.net.dtype))


class SolvedSteps(_NaturalStepper):
    carried = ("reached", "theta", "iterating_pays")
    theta: Floats
    iterating_pays: bool

    def __init__(self, settings: Settings, solver: Solver, batch: int | None) -> None:
        super().__init__(settings, 1.0)
        self.solver, self.batch = solver, batch
        self.restore({"reached": 0, "theta": self.exact.theta, "iterating_pays": True})

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.committed, self.trial = self.reached, self.theta

    def stats(self) -> dict[str, Any]:
        return super().stats() | {"route": self.solver.route, "products": self.solver.products}

    def _try(self, count: int) -> tuple[int, str | None]:
        self.trial, settings = self.theta, self.settings
        self.solver.iterating_pays = self.iterating_pays
        for done, size in enumerate(self._sizes(count)):
            data = (
                settings.data
                if self.batch is None
                else settings.rows(self.batch, self.committed + done)
            )
            problem = Problem(self.exact._moved_to(self.trial), data)
            try:
                with np.errstate(all="ignore"):
                    moved = self.trial + size * problem.unpacked(
                        self.solver.system(problem).solve(settings.damping)
                    )
            except FitError:
                return done, None
            if not np.abs(moved).max() < 1e15:
                return done, None
            self.trial = moved
        return count, None

    def _commit(self) -> None:
        self.theta, self.iterating_pays = self.trial, self.solver.iterating_pays
        self._keep()

    def _state(self, *, trial: bool) -> Network:
        return self._shown(self.trial if trial else self.theta)


class AdaptiveSteps(_NaturalStepper):
    def __init__(self, settings: Settings, size: int, forgetting: float, scale: float) -> None:
        super().__init__(settings, 1e-6 + 1e-9 * size**2)
        check.fits_in_memory(
            f"the inverse Fisher matrix of {size:,} parameters",
            16.0 * size**2,
            "take method='exact' or 'kfac'",
        )
        net, moving = self.exact, [rate > 0 for rate in self.exact._rates()]
        self.core = _core.AdaptiveNatural(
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
        self.forgetting, self.draw = forgetting, lru_cache(1)(settings.rows)

    def state(self) -> dict[str, Any]:
        return self.core.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.core.restore(state)
        self.committed = self.reached = state["step"]

    def stats(self) -> dict[str, Any]:
        return super().stats() | {"forgetting": self.forgetting}

    def _ready(self) -> int:
        return _SAMPLES_AT_ONCE - self.committed % _SAMPLES_AT_ONCE

    def _try(self, count: int) -> tuple[int, str | None]:
        rows = self.draw(_SAMPLES_AT_ONCE, self.committed // _SAMPLES_AT_ONCE)._native(self.exact)
        sizes = self._sizes(count)
        try:
            return self.exact._apply(lambda sigma: self.core.attempt(sigma, rows, sizes)), None
        except FitError as error:
            return 0, str(error)

    def _commit(self) -> None:
        self.core.commit()

    def _state(self, *, trial: bool) -> Network:
        return self._shown(self.core.theta(trial))
