"""What potentials and interactions share: they add up, and the core evaluates what it can."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.arrays import thinned
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.native import NativeActivation, NativeLandscape, NativeTerm, sized
from .._base.stored import stored_as
from ..models.activations import AnyUnit
from .callbacks import raising_from_callbacks
from .spacing import USUAL_SPACING, spacing_for

T = TypeVar("T")
_NOT_COMPILED = _core.Compiled([0] * 5, False)


class Term(NamedTuple):
    """As the core's `Term`, which has the formulas. `centre` and `gain` may be one for all axes."""

    form: str
    numbers: ArrayLike = ()
    size: int = 0
    centre: ArrayLike = 0.0
    gain: ArrayLike = 1.0
    factors: Sequence[int] = ()
    profile: AnyUnit | None = None
    compiled: _core.Compiled = _NOT_COMPILED


class Potential(Immutable):
    """A function of points (n, d), and perhaps of time. Call it for its values, (n,)."""

    timed: bool = False
    _is_differenced = False
    dim: int | None = None  # if it has one of its own

    def __call__(self, x: ArrayLike, t: float = 0.0) -> Floats:
        return self._evaluate(self._points(x), check.real("t", t), slopes=False)[0]

    def gradient(self, x: ArrayLike, t: float = 0.0) -> Floats:
        return self._evaluate(self._points(x), check.real("t", t), slopes=True)[1]

    def __add__(self, other: "Potential") -> "Potential":
        if not isinstance(other, Potential):
            return NotImplemented
        return Sum(*self._parts, *other._parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_brief, self._shown()))})"

    def _shown(self) -> tuple[Any, ...]:
        return ()

    @property
    def _parts(self) -> tuple["Potential", ...]:
        return (self,)

    def _term(self, dim: int, spacing: Floats) -> Term | None:
        """None if Python has to evaluate it, by `_in_python`. `spacing` is for differences."""
        raise NotImplementedError

    def _in_python(
        self, x: Floats, t: float, spacing: Floats, *, values: bool, slopes: bool
    ) -> tuple[Any, Any]:
        """Its values and its gradients, or 0 for those that are not wanted."""
        raise NotImplementedError

    def _check_dim(self, name: str, dim: int) -> None:
        if self.dim not in (None, dim):
            raise ValueError(f"{name} has {dim} axes, but {self!r} has {self.dim}")

    def _points(self, x: ArrayLike) -> Floats:
        points = check.matrix("x", x, "(points, dim)")
        self._check_dim("x", points.shape[1])
        return points

    def _evaluate(self, x: Floats, t: float, *, slopes: bool) -> tuple[Floats, Floats]:
        spacing = self._spacing(x, t, 0.0) if slopes else np.full(x.shape[1], USUAL_SPACING)
        return self._differenced(x, t, spacing, slopes=slopes)

    def _spacing(self, x: Floats, t: float, spread: Floats | float) -> Floats:
        """For central differences around these points, which may spread by so much."""
        differenced = Sum(*(part for part in self._parts if part._is_differenced))
        if not differenced.parts:
            return np.full(x.shape[1], USUAL_SPACING)
        return spacing_for(
            lambda points, spacing: differenced._differenced(points, t, spacing, slopes=True)[1],
            thinned(x, 64).astype(float),
            spread,
        )

    def _differenced(
        self, x: Floats, t: float, spacing: Floats, *, slopes: bool
    ) -> tuple[Floats, Floats]:
        dim = x.shape[1]
        terms = [part._term(dim, spacing) for part in self._parts]
        values, gradients = with_landscape(
            x.dtype,
            dim,
            [[term for term in terms if term], [], []],
            lambda core: core.evaluate(x, t),
        )
        for part in (part for part, term in zip(self._parts, terms, strict=True) if term is None):
            value, slope = part._in_python(x, t, spacing, values=not slopes, slopes=slopes)
            values += value
            gradients += slope
        return values, gradients


@stored_as("diffusion.Sum")
class Sum(Potential):
    parts: tuple[Potential, ...]

    def __init__(self, *parts: Potential) -> None:
        dims = {part.dim for part in parts} - {None}
        if len(dims) > 1:
            raise ValueError(f"the terms of {' + '.join(map(repr, parts))} differ in dimension")
        self._set(parts=parts, dim=dims.pop() if dims else None, timed=any(p.timed for p in parts))

    @property
    def _parts(self) -> tuple[Potential, ...]:
        return self.parts

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts)) or "None"


def _brief(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    return repr(value.tolist()) if len(repr(value.tolist())) < 50 else f"<array {value.shape}>"


def with_landscape(
    dtype: np.dtype[Any],
    dim: int,
    groups: list[list[Term]],
    work: Callable[[NativeLandscape], T],
    periods: ArrayLike = 0.0,
) -> T:
    """Run a call into the core, on the local, the pooled and the paired terms."""
    profiles = {
        id(term.profile): term.profile for group in groups for term in group if term.profile
    }
    tables: dict[int, NativeActivation] = {}

    def by_axis(values: ArrayLike) -> Floats:
        return np.full(dim, values, float)

    def native(term: Term) -> NativeTerm:
        make: type[NativeTerm] = sized("Term", dtype.itemsize)
        form, numbers = _core.Form.__members__[term.form], np.ravel(term.numbers)
        return make(
            form,
            term.size,
            by_axis(term.centre),
            by_axis(term.gain),
            numbers,
            term.factors,
            tables.get(id(term.profile)),
            term.compiled,
        )

    # Each fitted profile widens itself and calls again, until the work stays within its reach.
    def call(waiting: list[AnyUnit]) -> T:
        if not waiting:
            terms = ([native(term) for term in group] for group in groups)
            return work(sized("Landscape", dtype.itemsize)(dim, *terms, by_axis(periods)))

        def with_table(table: NativeActivation) -> T:
            tables[id(waiting[0])] = table
            return call(waiting[1:])

        return waiting[0].with_native(dtype, with_table)

    compiled = any(term.form == "compiled" for group in groups for term in group)
    with raising_from_callbacks() if compiled else nullcontext():
        return call(list(profiles.values()))
