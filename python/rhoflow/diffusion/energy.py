"""F(ρ) = ∫ V dρ + ½ ∬ W(x − x′) dρ dρ + τ ∫ ρ log ρ, and the interface of free energies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.schedules import OfTime, TimeFunction
from .._base.stored import stored_as
from .functions import Force, Function
from .potential import Potential, Sum

_EVENNESS_POINTS = 16  # at which W(−x) is compared with W(x), over two decades of distance


class FreeEnergy(Immutable, ABC):
    """An internal energy of a density, plus τ ∫ ρ log ρ: an `Energy` or a `NetworkEnergy`.

    The solvers on a grid take either. Particles in `simulate` need an `Energy`.

    Attributes:
        potential: V, which is an empty sum if there is none, as for a `NetworkEnergy`.
        interaction: W, likewise.
        force: The force that is not a gradient, likewise.
        temperature: τ, as a number, a function of time, or a tuple with one of those for each axis.
    """

    potential: Potential
    interaction: Potential
    force: Potential
    temperature: OfTime | tuple[OfTime, ...]

    def __init__(
        self,
        potential: Potential,
        interaction: Potential,
        force: Potential,
        temperature: OfTime | Sequence[OfTime],
    ) -> None:
        if np.iterable(temperature) and not callable(temperature):  # NumPy's polynomials are both
            temperature = tuple(temperature)
        self._set(
            potential=potential, interaction=interaction, force=force, temperature=temperature
        )
        if not self._schedules:
            raise ValueError("temperature must have an entry for each axis, and has none")

    @property
    @abstractmethod
    def _interacts(self) -> bool:
        """Whether the potential that a particle feels depends on the density."""

    @abstractmethod
    def _check_dim(self, name: str, dim: int, size: float) -> None:
        """Raise a ValueError unless this energy can be used on the given points.

        Args:
            name: What the message calls the points.
            dim: Their number of axes.
            size: Roughly how far apart they lie.
        """

    def sampled_values(self, x: Floats, few_times: Floats, many_times: Floats) -> list[Floats]:
        """Return values by which a saved run tells that it is resumed with the same energy.

        V, the force and W are sampled at the points x and the few times, and the temperature at
        the many times. The order of the values is part of the file format.
        """
        values = []
        for t in few_times if self._timed else [0.0]:
            values += [self.potential(x, t), self.force.gradient(x, t)]
            values.append(self.interaction(x - x[::-1] + 0.1, t))
        return [*values, self._temperatures(many_times, x.shape[1])]

    @cached_property
    def _schedules(self) -> list[TimeFunction]:
        """The temperature as functions of time: one for all axes, or one for each."""
        given = self.temperature if isinstance(self.temperature, tuple) else (self.temperature,)
        return [TimeFunction("temperature", each) for each in given]

    @property
    def _temperature_varies(self) -> bool:
        return any(schedule.constant is None for schedule in self._schedules)

    @property
    def _has_force(self) -> bool:
        return bool(self.force._summands)

    @property
    def _timed(self) -> bool:
        """Whether anything in it depends on time."""
        return (
            self._temperature_varies
            or self.potential.timed
            or self.interaction.timed
            or self.force.timed
        )

    @property
    def _reversible(self) -> bool:
        """Whether the diffusion is the gradient flow of F: no force, and a single temperature."""
        distinct = {schedule.function or schedule.constant for schedule in self._schedules}
        return not self._has_force and len(distinct) == 1

    def _temperatures(self, times: Floats, dim: int) -> Floats:
        """Return the temperature at each time on each axis, with shape (times, dim)."""
        columns = [schedule(times) for schedule in self._schedules]
        return np.column_stack(columns * (dim // len(columns)))

    def _require_reversible(self, purpose: str) -> None:
        if not self._reversible:
            raise ValueError(
                f"{purpose} needs a gradient flow: no force, and one temperature for all axes"
            )


@stored_as("diffusion.Energy")
class Energy(FreeEnergy):
    """The free energy F(ρ) = ∫ V dρ + ½ ∬ W(x − x′) dρ dρ + τ ∫ ρ log ρ, with an optional force.

    It stands for the diffusion dX = (force − ∇V − ∇W∗ρ) dt + √(2τ) dW, where ρ is the law of X.

    Args:
        potential: V. It is a built-in potential, a `Function`, a sum of those, a plain function
            such as `Function` takes for its `value`, or None.
        interaction: W, of the same kinds. It must be even.
        temperature: τ. It is a number, a function of t, or a list with one of those for each axis.
        force: A force that need not be a gradient: a `Force`, or a function such as that takes.
    """

    def __init__(
        self,
        potential: Potential | Callable[..., Any] | None,
        interaction: Potential | Callable[..., Any] | None = None,
        *,
        temperature: OfTime | Sequence[OfTime] = 1.0,
        force: Force | Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(
            _as_potential("potential", potential),
            _as_potential("interaction", interaction),
            _as_force(force),
            temperature,
        )

    def __repr__(self) -> str:
        interaction = f", {self.interaction!r}" if self._interacts else ""
        force = f", force={self.force!r}" if self._has_force else ""
        return f"Energy({self.potential!r}{interaction}, temperature={self.temperature!r}{force})"

    @property
    def _interacts(self) -> bool:
        return bool(self.interaction._summands)

    def _check_dim(self, name: str, dim: int, size: float) -> None:
        self.potential._check_dim(name, dim)
        self.interaction._check_dim(name, dim)
        if isinstance(self.temperature, tuple) and len(self.temperature) != dim:
            raise ValueError(f"{name} has {dim} axes, but temperature has {len(self.temperature)}")
        if self._interacts:
            self._check_even(dim, size)

    def _check_even(self, dim: int, size: float) -> None:
        """Compare W(−x) with W(x) at random points, up to about `size` from 0."""
        directions = np.random.default_rng(0).normal(size=(_EVENNESS_POINTS, dim))
        gaps = directions * np.geomspace(0.01, 1, _EVENNESS_POINTS)[:, None] * size
        values, mirrored = self.interaction(gaps), self.interaction(-gaps)
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        if not np.allclose(values, mirrored, rtol=1e-6, atol=1e-9 * largest, equal_nan=True):
            raise ValueError(
                f"interaction must be even, W(−x) = W(x), and {self.interaction!r} is not"
            )


def _as_potential(name: str, given: Any) -> Potential:
    if given is None:
        return Sum()
    if isinstance(given, type):
        raise TypeError(f"{name} is the class {given.__name__}; call it, as in {given.__name__}()")
    if isinstance(given, Potential):
        if any(isinstance(summand, Force) for summand in given._summands):
            raise TypeError(f"{name} holds a Force; pass that as force=")
        return given
    # A `scipy.LowLevelCallable` is a tuple, and Python cannot call it.
    return Function(given if isinstance(given, tuple) else check.function(name, given))


def _as_force(given: Any) -> Potential:
    if given is None:
        return Sum()
    return given if isinstance(given, Force) else Force(given)
