"""Langevin particles as a stepper: the core takes the steps, and calls back for Python's terms."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._base.arrays import thinned
from .._base.checks import Floats
from .._base.native import NativeEnsemble, NativeLandscape, sized
from .._base.power_iteration import dominant_eigenvalues
from ..models.activations import FitError
from ..runs.fixed_steps import Attempt, FixedStepper
from ..training.default_step import round_down
from .builtin import Cosine, Quadratic
from .energy import Energy
from .host import Host
from .potential import Potential, Term, with_landscape
from .precision import working_dtype

T = TypeVar("T")


class Walkers(FixedStepper[Floats]):
    """`walls` has a row for each axis: low, high, whether periodic, and where particles leave."""

    method = "Langevin"

    def __init__(
        self,
        energy: Energy,
        x: Floats,
        t: float,
        step: float,
        scheme: str,
        walls: Floats,
        seed: int,
    ) -> None:
        self.shown_dtype = x.dtype
        x = x.astype(working_dtype(energy, x, step), copy=False)
        self.energy, self.start, self.scheme, self.seed = energy, x, scheme, seed
        count, self.dim = x.shape
        self.periods = np.where(walls[:, 2], walls[:, 1] - walls[:, 0], 0)
        self.heat = energy._temperatures(np.zeros(1), self.dim)
        self.walled = bool(np.isfinite(walls[:, [0, 1, 3, 4]]).any())
        thermal = 100 * np.sqrt(2 * step * self.heat[0])
        spacing, pair_spacing = (
            energy.potential._spacing(x, step, thermal),
            energy.interaction._spacing(x - x.mean(axis=0), step, thermal),
        )

        local, self.in_python = self._split(energy.potential._parts + energy.force._parts, spacing)
        pools = [part for part in energy.interaction._parts if self._pools(part)]
        paired, self.pairs_in_python = self._split(
            [p for p in energy.interaction._parts if p not in pools], pair_spacing
        )
        self.groups = [local, self._split(pools, pair_spacing)[0], paired]
        hosted = bool(self.in_python or self.pairs_in_python)
        # The host must not hold this stepper, since the core would hide that cycle from Python.
        self.host = Host(self.in_python, self.pairs_in_python, spacing, pair_spacing, self.periods)
        make: type[NativeEnsemble] = sized("Ensemble", x.itemsize)
        self.core = make(
            x,
            _core.Scheme.__members__[scheme],
            seed,
            walls,
            energy._timed,
            self.host if hosted else None,
        )
        self.least_at_once, self.shown = 1, 0
        super().__init__(
            t, step, 1e-7 + 1e-8 * x.size * (count if paired or self.pairs_in_python else 1)
        )
        self.attempt(0)
        self.last = self.core.arrays(True)

    def measure(self, x: Floats, time: float) -> dict[str, Any]:
        """The series for x, which must be the state that `at` last gave: the core has its sums."""
        energy, alive, mean, variance = self._with_core(lambda core: self.core.summary(core, time))
        exits = self.last.get("exit_times")
        if self.in_python or self.pairs_in_python:
            living = np.ones(len(x)) if exits is None else np.isinf(exits).astype(float)
            with np.errstate(all="ignore"):
                energy += float(
                    self.host.evaluate(x, living, time, values=True, slopes=False)[1].mean()
                )
        row = {"energy": energy, "mean": np.array(mean), "variance": np.array(variance)}
        return row if exits is None else {**row, "survival": alive}

    def state(self) -> dict[str, Any]:
        return self.core.arrays(False, True)

    def restore(self, state: dict[str, Any]) -> None:
        self.core.restore(state)
        self.committed = self.reached = state["step"]
        self.current(trial=False)

    def stats(self) -> dict[str, Any]:
        stats = {
            "steps": self.shown,
            "evaluations": self.shown,
            "step": self.step,
            "seed": self.seed,
        }
        if self.scheme == "mala":
            stats["acceptance"] = self.last["accepted"] / max(self.shown * len(self.start), 1)
        return stats | {name: self.last[name] for name in ("exit_times",) if name in self.last}

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        """Work on the particles may raise their energy, and walls may hide an unstable step."""
        # An energy's terms are at most about x²/step, where the step is stable.
        rounding = np.finfo(self.start.dtype).eps * float(np.abs(self.start).max()) ** 2 / self.step
        grew = last_loss > first_loss + 1e4 * (abs(first_loss) + float(self.heat.sum())) + rounding
        if grew and self.energy._reversible and not self.energy._timed:
            return True
        if self.scheme in ("tamed", "mala") or not (grew or self.walled) or self.shown == 0:
            return False
        free = self.last["x"][
            np.isinf(self.last.get("exit_times", np.full(len(self.start), np.inf)))
        ]
        states = [(self.start, 0.0)] * self.walled + [(free, self.time_after(self.shown))] * bool(
            len(free)
        )
        return any((self.step * self._curvatures(*state) > 2).mean() > 0.1 for state in states)

    def advice(self) -> str:
        farthest = self.start[np.argsort(np.abs(self.start).max(axis=1))[-256:]]
        safe = round_down(
            self.step / max(4, 2 * self.step * min(self._curvatures(farthest, 0).max(), 1e100))
        )
        return (
            f"If the potential confines, the step {self.step:g} is too large; try step={safe:g}, "
            "or method='tamed'."
        )

    def _curvatures(self, particles: Floats, t: float) -> Floats:
        """Of the restoring force at some of them, by power iteration on differences."""
        x = thinned(particles, 256).astype(float)
        field = self.energy.potential + self.energy.force
        distance = np.abs(x).max() or 1
        size = max(1e-4 * (np.ptp(x, axis=0).max() or distance), 1e-12 * distance)

        def hessian_times(direction: Floats) -> Floats:
            change = (field.gradient(x + size * direction, t) - here) / size
            return np.nan_to_num(change, posinf=0, neginf=0)

        with np.errstate(all="ignore"):
            here = field.gradient(x, t)
            start = np.random.default_rng(0).normal(size=x.shape)
            return dominant_eigenvalues(hessian_times, start, steps=8)

    def _split(self, parts: Any, spacing: Floats) -> tuple[list[Term], list[Potential]]:
        terms = [(part, part._term(self.dim, spacing)) for part in parts]
        return [term for _, term in terms if term], [part for part, term in terms if not term]

    def _pools(self, part: Potential) -> bool:
        """Whether this interaction acts through a few sums over the particles."""
        if isinstance(part, Cosine):
            waves = self.periods * part.frequency / (2 * math.pi)
            return bool(np.allclose(waves, np.round(waves), 1e-12, 0))
        return isinstance(part, Quadratic) and part.k.ndim < 2 and not self.periods.any()

    def _with_core(self, work: Callable[[NativeLandscape], T]) -> T:
        return with_landscape(self.start.dtype, self.dim, self.groups, work, self.periods)

    def attempt(self, count: int) -> Attempt:
        heat, last = self.heat, self.step * self.share_of_step(self.committed + count)
        if count and self.energy._cools:
            heat = self.energy._temperatures(
                (self.committed + np.arange(count)) * self.step, self.dim
            )
        if self.scheme == "mala" and not heat.all():
            raise ValueError("method='mala' needs a temperature above 0")
        try:
            sound = self._with_core(
                lambda core: self.core.attempt(core, count, self.step, last, heat)
            )
        except FitError as error:
            return Attempt(0, str(error))
        return Attempt(count) if sound else Attempt(0, "")

    def commit(self) -> None:
        self.core.commit()

    def current(self, *, trial: bool) -> Floats:
        if not trial:
            self.attempt(0)  # the summary is of the trial state
        self.last, self.shown = self.core.arrays(True), self.reached if trial else self.committed
        return np.asarray(self.last["x"], self.shown_dtype)
