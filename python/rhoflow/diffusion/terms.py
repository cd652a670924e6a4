"""The terms into which a potential is broken for evaluation, and how they reach the core."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.checks import Floats
from .._base.native import NativeActivation, NativeLandscape, NativeTerm, sized
from ..models.activations import AnyUnit
from .callbacks import raising_from_callbacks

T = TypeVar("T")
_NOT_COMPILED = _core.Compiled([0] * 5, False)


class CoreTerm(NamedTuple):
    """A term that the core evaluates. It mirrors the core's `Term`, which has the formulas.

    Attributes:
        form: The name of its formula in `_core.Form`.
        numbers: The formula's coefficients.
        size: How many coefficients of a polynomial, monomials or mixture components there are.
        centre: What is subtracted from the points: one number, or one for each axis.
        gain: What the formula is multiplied by: one number, or one for each axis. A compiled
            function has the spacing of its central differences here instead.
        factors: For each monomial, its number of factors and then each factor's axis and power.
        profile: For a radial term, the function of the distance.
        compiled: For a compiled term, the addresses of the user's functions.
    """

    form: str
    numbers: ArrayLike = ()
    size: int = 0
    centre: ArrayLike = 0.0
    gain: ArrayLike = 1.0
    factors: Sequence[int] = ()
    profile: AnyUnit | None = None
    compiled: _core.Compiled = _NOT_COMPILED


class PythonTerm(Protocol):
    """A term that only Python can evaluate."""

    def __call__(self, x: Floats, t: float, *, values: bool, gradients: bool) -> tuple[Any, Any]:
        """Return the values (n,) and the gradients (n, d) at the points x (n, d), at time t.

        The flags say which of the two are wanted. The other may be the number 0.
        """


Term = CoreTerm | PythonTerm


def split_terms(terms: Iterable[Term]) -> tuple[list[CoreTerm], list[PythonTerm]]:
    """Sort terms into those for the core and those for Python, keeping their order."""
    in_core: list[CoreTerm] = []
    in_python: list[PythonTerm] = []
    for term in terms:
        if isinstance(term, CoreTerm):
            in_core.append(term)
        else:
            in_python.append(term)
    return in_core, in_python


class Landscape(NamedTuple):
    """The terms of an energy that the core evaluates, grouped by what they cost.

    Attributes:
        local: The terms of the potential and the force, which act on each particle alone.
        pooled: Interactions that act through a few sums over all n particles, in time O(n).
        paired: Interactions that are summed pair by pair, in time O(n²).
    """

    local: Sequence[CoreTerm]
    pooled: Sequence[CoreTerm] = ()
    paired: Sequence[CoreTerm] = ()

    def with_native(
        self,
        dtype: np.dtype[Any],
        dim: int,
        work: Callable[[NativeLandscape], T],
        periods: ArrayLike = 0.0,
    ) -> T:
        """Build the core's landscape, and return what `work` makes of it.

        Args:
            dtype: The precision of the points.
            dim: Their number of axes.
            work: A call into the core. It is repeated if it goes beyond a fitted profile's range.
            periods: The length of each periodic axis, and 0 for the others.
        """
        profiles = {
            id(term.profile): term.profile for group in self for term in group if term.profile
        }
        tables: dict[int, NativeActivation] = {}

        def by_axis(values: ArrayLike) -> Floats:
            return np.full(dim, values, float)

        def native(term: CoreTerm) -> NativeTerm:
            make: type[NativeTerm] = sized("Term", dtype.itemsize)
            return make(
                _core.Form.__members__[term.form],
                term.size,
                by_axis(term.centre),
                by_axis(term.gain),
                np.ravel(term.numbers),
                term.factors,
                tables.get(id(term.profile)),
                term.compiled,
            )

        # The profiles' own `with_native` calls are nested, so that any one of them can widen its
        # fit and repeat the work.
        def call(waiting: list[AnyUnit]) -> T:
            if not waiting:
                terms = ([native(term) for term in group] for group in self)
                return work(sized("Landscape", dtype.itemsize)(dim, *terms, by_axis(periods)))

            def with_table(table: NativeActivation) -> T:
                tables[id(waiting[0])] = table
                return call(waiting[1:])

            return waiting[0].with_native(dtype, with_table)

        compiled = any(term.form == "compiled" for group in self for term in group)
        with raising_from_callbacks() if compiled else nullcontext():
            return call(list(profiles.values()))
