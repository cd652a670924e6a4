"""The stepper of Langevin particles. The core takes the steps, and calls Python for its terms."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _core
from .._base.checks import Floats
from .._base.native import NativeEnsemble, NativeLandscape, sized
from ..models.activations import FitError
from ..runs.fixed_steps import Attempt, FixedStepper
from .builtin import Cosine, Quadratic
from .energy import Energy
from .potential import Potential
from .precision import working_dtype
from .python_terms import PythonTerms
from .stability import is_unstable, safer_step
from .terms import Landscape, Term, split_terms
from .walls import Walls

T = TypeVar("T")

_SPREAD_IN_STEPS = 100  # how far the particles are expected to spread, in one step's noise
_RUNAWAY_GROWTH = 1e4  # an energy that grows by this many times its own scale has blown up
# The first guess at a step's time: a fixed cost, and one for each coordinate or pair of them.
_SECONDS_A_STEP, _SECONDS_A_COORDINATE = 1e-7, 1e-8


class _Snapshot(NamedTuple):
    """The state that `at` last gave, with what the core knew of it besides the positions.

    Attributes:
        steps: The number of steps up to it.
        x: The particles, (n, d), in the working precision.
        accepted: How many moves MALA has accepted, over all particles.
        exit_times: When each particle was absorbed, or inf. It is None if no wall absorbs.
    """

    steps: int
    x: Floats
    accepted: int
    exit_times: Floats | None


class ParticleStepper(FixedStepper[Floats]):
    """Moves particles (n, d) by one of the schemes in `_core.Scheme`.

    A state is only an array of positions, but a record also needs the exit times and the sums that
    the core holds. So `current`, by which `at` gives every state, leaves that state in the core's
    trial copy and in `snapshot`. `measure_snapshot`, `stats` and `ran_away` all describe it.
    """

    method = "Langevin"
    least_at_once = 1  # one step of many interacting particles may already take long

    def __init__(
        self,
        energy: Energy,
        x: Floats,
        t: float,
        step: float,
        scheme: str,
        walls: Walls,
        seed: int,
    ) -> None:
        self.result_dtype = x.dtype
        x = x.astype(working_dtype(energy, x, step), copy=False)
        self.energy, self.start, self.scheme, self.seed = energy, x, scheme, seed
        count, self.dim = x.shape
        self.periods, self.has_walls = walls.periods(), walls.any_finite()
        self.first_temperatures = energy._temperatures(np.zeros(1), self.dim)
        self.landscape, self.python_terms = self._sorted_terms(step)
        self.calls_python = bool(self.python_terms.local or self.python_terms.paired)
        make: type[NativeEnsemble] = sized("Ensemble", x.itemsize)
        self.native = make(
            x,
            _core.Scheme.__members__[scheme],
            seed,
            walls.table(),
            energy._timed,
            self.python_terms if self.calls_python else None,
        )
        partners = count if self.landscape.paired or self.python_terms.paired else 1
        super().__init__(t, step, _SECONDS_A_STEP + _SECONDS_A_COORDINATE * x.size * partners)
        self.current(trial=False)

    @property
    def has_user_potential(self) -> bool:
        """Whether the potential or the force has a user's function in it, Python or compiled."""
        compiled = any(term.form == "compiled" for term in self.landscape.local)
        return compiled or bool(self.python_terms.local)

    def attempt(self, count: int) -> Attempt:
        last_step = self.step * self.share_of_step(self.committed + count)
        temperatures = self.first_temperatures
        if count and self.energy._temperature_varies:
            times = (self.committed + np.arange(count)) * self.step
            temperatures = self.energy._temperatures(times, self.dim)
        if self.scheme == "mala" and not temperatures.all():
            raise ValueError("method='mala' needs a temperature above 0")
        try:
            is_sound = self._with_landscape(
                lambda native: self.native.attempt(
                    native, count, self.step, last_step, temperatures
                )
            )
        except FitError as error:
            return Attempt(0, str(error))
        return Attempt(count) if is_sound else Attempt(0, "")

    def commit(self) -> None:
        self.native.commit()

    def current(self, *, trial: bool) -> Floats:
        """Return the trial or the committed particles, and make them the `snapshot`."""
        if not trial:
            self.attempt(0)  # copies the committed state to the trial one, which the core measures
        arrays = self.native.arrays(True)
        steps = self.reached if trial else self.committed
        self.snapshot = _Snapshot(steps, arrays["x"], arrays["accepted"], arrays.get("exit_times"))
        return np.asarray(self.snapshot.x, self.result_dtype)

    def measure_snapshot(self, x: Floats, time: float) -> dict[str, Any]:
        """Return what a run records. x must be what `at` last gave, with no step taken since."""
        try:
            energy, survival, mean, variance = self._with_landscape(
                lambda native: self.native.summary(native, time)
            )
        except FitError:
            if self.snapshot.steps == 0:
                raise
            # The particles are beyond a profile's fit. The driver takes NaN for a blow-up.
            return {"energy": math.nan}
        exits = self.snapshot.exit_times
        if self.calls_python:
            alive = np.ones(len(x)) if exits is None else np.isinf(exits).astype(float)
            with np.errstate(all="ignore"):
                values = self.python_terms.evaluate(x, alive, time, values=True, gradients=False)[1]
                energy += float(values.mean())
        row = {"energy": energy, "mean": np.array(mean), "variance": np.array(variance)}
        return row if exits is None else {**row, "survival": survival}

    def state(self) -> dict[str, Any]:
        return self.native.arrays(False, True)  # the committed state, with all that a step reads

    def restore(self, state: dict[str, Any]) -> None:
        self.native.restore(state)
        self.committed = self.reached = state["step"]
        self.current(trial=False)

    def stats(self) -> dict[str, Any]:
        steps, x, accepted, exits = self.snapshot
        stats: dict[str, Any] = {
            "steps": steps,
            "evaluations": steps,
            "step": self.step,
            "seed": self.seed,
        }
        if self.scheme == "mala":
            stats["acceptance"] = accepted / max(steps * len(x), 1)
        if exits is not None:
            stats["exit_times"] = exits
        return stats

    def ran_away(self, first_loss: float, last_loss: float) -> bool:
        """Judge by the growth of the energy, and where that is not enough by the curvature.

        A force or a change in time may rightly raise the energy, and walls may keep it low though
        the step is unstable.
        """
        # An energy's terms are at most about x²/step, where the step is stable.
        rounding = np.finfo(self.start.dtype).eps * float(np.abs(self.start).max()) ** 2 / self.step
        scale = abs(first_loss) + float(self.first_temperatures.sum())
        grew = last_loss > first_loss + _RUNAWAY_GROWTH * scale + rounding
        if grew and self.energy._reversible and not self.energy._timed:
            return True
        steps, x, _, exits = self.snapshot
        if self.scheme in ("tamed", "mala") or not (grew or self.has_walls) or steps == 0:
            return False
        if self.has_walls and is_unstable(self.energy, self.start, 0.0, self.step):
            return True
        alive = x if exits is None else x[np.isinf(exits)]
        return len(alive) > 0 and is_unstable(self.energy, alive, self.time_after(steps), self.step)

    def advice(self) -> str:
        safer = safer_step(self.energy, self.start, self.step)
        return (
            f"If the potential confines, the step {self.step:g} is too large; try step={safer:g}, "
            "or method='tamed'."
        )

    def _sorted_terms(self, step: float) -> tuple[Landscape, PythonTerms]:
        """Share the energy's terms out between the core and Python."""
        energy, x = self.energy, self.start
        spread = _SPREAD_IN_STEPS * np.sqrt(2 * step * self.first_temperatures[0])
        spacing = energy.potential._spacing(x, step, spread)
        pair_spacing = energy.interaction._spacing(x - x.mean(axis=0), step, spread)
        local, local_in_python = split_terms(
            energy.potential._terms(self.dim, spacing) + energy.force._terms(self.dim, spacing)
        )
        pooled: list[Term] = []
        pairwise: list[Term] = []
        for summand in energy.interaction._summands:
            group = pooled if self._can_pool(summand) else pairwise
            group += summand._terms(self.dim, pair_spacing)
        paired, paired_in_python = split_terms(pairwise)
        return (
            Landscape(local, split_terms(pooled)[0], paired),
            PythonTerms(local_in_python, paired_in_python, self.periods),
        )

    def _can_pool(self, interaction: Potential) -> bool:
        """Whether this interaction acts through a few sums over the particles.

        Those sums ignore the nearest image, so on a periodic axis it must have that axis's period.
        """
        if isinstance(interaction, Cosine):
            waves = self.periods * interaction.frequency / (2 * math.pi)
            return bool(np.allclose(waves, np.round(waves), 1e-12, 0))
        is_diagonal = isinstance(interaction, Quadratic) and interaction.k.ndim < 2
        return is_diagonal and not self.periods.any()

    def _with_landscape(self, work: Callable[[NativeLandscape], T]) -> T:
        return self.landscape.with_native(self.start.dtype, self.dim, work, self.periods)
