"""F(ρ) = ∫ V dρ + ½ ∬ W(x − x′) dρ dρ + τ ∫ ρ log ρ, and the diffusion that descends it."""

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


@stored_as("diffusion.Energy")
class Energy(Immutable):
    """For dX = (force − ∇V − ∇W∗ρ) dt + √(2τ) dW.

    Args:
        potential: V. A built-in, a `Function`, what that takes as its value, a sum of them, or
            None.
        interaction: W, of the same kinds. It must be even.
        temperature: τ. A number, a function of t, or a list of those with one for each axis.
        force: One that need not be a gradient: a `Force`, or what that takes.
    """

    potential: Potential
    interaction: Potential
    force: Potential
    temperature: OfTime | tuple[OfTime, ...]

    def __init__(
        self,
        potential: Potential | Callable[..., Any] | None,
        interaction: Potential | Callable[..., Any] | None = None,
        *,
        temperature: OfTime | Sequence[OfTime] = 1.0,
        force: Force | Callable[..., Any] | None = None,
    ) -> None:
        if np.iterable(temperature) and not callable(temperature):  # NumPy's polynomials are both
            temperature = tuple(temperature)
        self._set(
            potential=_as_potential("potential", potential),
            interaction=_as_potential("interaction", interaction),
            force=Sum() if force is None else force if isinstance(force, Force) else Force(force),
            temperature=temperature,
        )
        if not self._heats:
            raise ValueError("temperature must have an entry for each axis, and has none")

    def __repr__(self) -> str:
        interaction = f", {self.interaction!r}" if self._interacts else ""
        force = f", force={self.force!r}" if self.force._parts else ""
        return f"Energy({self.potential!r}{interaction}, temperature={self.temperature!r}{force})"

    @cached_property
    def _heats(self) -> list[TimeFunction]:
        given = self.temperature if isinstance(self.temperature, tuple) else (self.temperature,)
        return [TimeFunction("temperature", each) for each in given]

    @property
    def _interacts(self) -> bool:
        return bool(self.interaction._parts)

    @property
    def _cools(self) -> bool:
        return any(heat.constant is None for heat in self._heats)

    @property
    def _timed(self) -> bool:
        return self._cools or self.potential.timed or self.interaction.timed or self.force.timed

    @property
    def _reversible(self) -> bool:
        """Whether the diffusion is the gradient flow of F."""
        return (
            not self.force._parts
            and len({heat.function or heat.constant for heat in self._heats}) == 1
        )

    def _temperatures(self, times: Floats, dim: int) -> Floats:
        """(times, dim)"""
        return np.column_stack([heat(times) for heat in self._heats] * (dim // len(self._heats)))

    def sampled_values(self, x: Floats, few_times: Floats, many_times: Floats) -> list[Floats]:
        """Values by which a saved run knows it again. Their order is part of the file format."""
        parts = []
        for t in few_times if self._timed else [0.0]:
            parts += [self.potential(x, t), self.force.gradient(x, t)]
            parts.append(self.interaction(x - x[::-1] + 0.1, t))
        return [*parts, self._temperatures(many_times, x.shape[1])]

    def _check_dim(self, name: str, dim: int, size: float) -> None:
        """For points with this many axes, that lie about `size` apart."""
        for part in (self.potential, self.interaction):
            part._check_dim(name, dim)
        if isinstance(self.temperature, tuple) and len(self.temperature) != dim:
            raise ValueError(f"{name} has {dim} axes, but temperature has {len(self.temperature)}")
        if self._interacts:
            gaps = (
                np.random.default_rng(0).normal(size=(16, dim))
                * np.geomspace(0.01, 1, 16)[:, None]
                * size
            )
            values, mirrored = self.interaction(gaps), self.interaction(-gaps)
            if not np.allclose(
                values,
                mirrored,
                1e-6,
                1e-9 * np.abs(values[np.isfinite(values)]).max(initial=0),
                equal_nan=True,
            ):
                raise ValueError(
                    f"interaction must be even, W(−x) = W(x), and {self.interaction!r} is not"
                )

    def _require_reversible(self, purpose: str) -> None:
        if not self._reversible:
            raise ValueError(
                f"{purpose} needs a gradient flow: no force, and one temperature for all axes"
            )


def _as_potential(name: str, given: Any) -> Potential:
    if given is None:
        return Sum()
    if isinstance(given, type):
        raise TypeError(f"{name} is the class {given.__name__}; call it, as in {given.__name__}()")
    if isinstance(given, Potential):
        if any(isinstance(part, Force) for part in given._parts):
            raise TypeError(f"{name} holds a Force; pass that as force=")
        return given
    return Function(given if isinstance(given, tuple) else check.function(name, given))
