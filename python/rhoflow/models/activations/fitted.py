"""Any Python function as an activation, through piecewise polynomials that follow it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.native import NativeActivation, sized
from ..._base.stored import stored_as
from .chebyshev import ENTRY_PROBES, FitError, Fitter
from .interface import Activation
from .polynomials import piece_rows
from .scale import bending_length
from .zeros import with_exact_zero

T = TypeVar("T")

# Degree and tolerance, by the bytes in a float.
_ACCURACY = {4: (7, 1e-7), 8: (13, 1e-13)}
_FIRST_REACH, _GROWTH, _LAST_REACH = 8.0, 4.0, 1e30
_SAVED_REACH = 128.0  # as far as a population's quadratures usually look


@dataclass(frozen=True)
class _Fit:
    edges: Floats
    coefficients: Floats
    itemsize: int

    @cached_property
    def native(self) -> NativeActivation:
        return self._table(self._rows(), self.edges[-1])

    def native_with_nan_outside(self) -> NativeActivation:
        undefined = np.full((2, self.coefficients.shape[1]), np.nan)
        outside = piece_rows([-np.inf, self.edges[-1]], [0, 0], [1, 1], undefined)
        return self._table(np.column_stack([outside[:, 0], self._rows(), outside[:, 1]]), np.inf)

    def _rows(self) -> Floats:
        left, right = self.edges[:-1], self.edges[1:]
        centres, coefficients = (left + right) / 2, self.coefficients.copy()
        for piece in np.flatnonzero((left == 0) | (right == 0)):
            coefficients[piece] = with_exact_zero(coefficients[piece], -np.sign(centres[piece]))
            centres[piece] = 0
        return piece_rows(left, centres, 2 / (right - left), coefficients)

    def _table(self, rows: Floats, reach: float) -> NativeActivation:
        table: type[NativeActivation] = sized("Activation", self.itemsize)
        with np.errstate(over="ignore"):
            return table(rows, reach)


@stored_as("Fitted")
class Fitted(Activation):
    """A vectorised function, fitted on [−8, 8] and then further out as it is needed.

    A wider fit only adds pieces, so no value depends on what was asked for earlier.
    """

    function: Callable[[Any], Any]
    pieces: dict[str, tuple[Floats, Floats]]  # after a save, in place of it: edges and coefficients

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._set(function=function)
        self._fit(8)
        if not check.acts_on_each_entry(self._sample, ENTRY_PROBES):
            raise TypeError(
                f"activation must act on each entry of an array on its own, but what {self!r} "
                "gives for one depends on the others"
            )

    @cached_property
    def kinked(self) -> bool:
        edges = self._fit(8).edges
        knots = edges[(np.abs(edges) < _FIRST_REACH)]
        below, above = (self(knots + side * self._length, 1) for side in (-1e-9, 1e-9))
        typical = np.abs(self(self._length * np.linspace(-4, 4, 64), 1)).max()
        return bool((np.abs(above - below) > 1e-3 * typical).any())

    @cached_property
    def _length(self) -> float:
        """The unit of z in which the function has a shape of ordinary size."""
        return 1.0 if "pieces" in vars(self) else bending_length(self._sample)

    @property
    def has_bend(self) -> bool:
        return not self.kinked

    def quadrature_knots(self, reach: float) -> Floats:
        self(np.array([reach]))  # widens the fit
        edges = self._fit(8).edges
        return edges[np.abs(edges) < reach]

    def with_native(self, dtype: np.dtype[Any], work: Callable[[NativeActivation], T]) -> T:
        fit = self._fit(dtype.itemsize)
        while True:
            try:
                return work(fit.native)
            except _core.OutOfReach as escape:
                needed = escape.args[0]
            fit = self._fits[dtype.itemsize] = self._widen(fit, needed)

    def widest_native(self, dtype: np.dtype[Any]) -> NativeActivation:
        """The function as far as it can be fitted, and NaN beyond."""
        fit = self._fit(dtype.itemsize)
        with contextlib.suppress(FitError):
            while True:
                fit = self._widen(fit, _GROWTH * fit.edges[-1])
        return fit.native_with_nan_outside()

    @cached_property
    def _fits(self) -> dict[int, _Fit]:
        saved = vars(self).get("pieces", {})
        parts = {size: saved[f"float{8 * size}"] for size in _ACCURACY if saved}
        return {size: _Fit(edges, rows, size) for size, (edges, rows) in parts.items()}

    def matches(self, other: "Fitted") -> bool:
        """Wherever this one has been used."""
        edges = max((self._fit(size).edges for size in _ACCURACY), key=lambda found: found[-1])
        z = (edges[:-1] + edges[1:]) / 2
        z = z[np.abs(z) < min(self._reach, other._reach)]
        ours = self(z)
        return np.allclose(ours, other(z), 1e-9, 1e-9 * np.median(np.abs(ours)))

    @property
    def _reach(self) -> float:
        return float(self._fit(8).edges[-1]) if "pieces" in vars(self) else np.inf

    def _saved_attributes(self) -> dict[str, Any]:
        if "pieces" not in vars(self):  # the float64 pieces are to cover what either has met
            for reach in (self._fit(4).edges[-1], _SAVED_REACH):
                with contextlib.suppress(FitError):
                    self(np.array([reach]))
        fits = {f"float{8 * size}": self._fit(size) for size in _ACCURACY}
        pieces = {name: (fit.edges, fit.coefficients) for name, fit in fits.items()}
        return {"function": self.function, "pieces": pieces}

    def _fit(self, itemsize: int) -> _Fit:
        if itemsize not in self._fits:
            empty = _Fit(np.zeros(1), np.empty((0, _ACCURACY[itemsize][0] + 1)), itemsize)
            self._fits[itemsize] = self._widen(empty, _FIRST_REACH)
        return self._fits[itemsize]

    def _widen(self, fit: _Fit, needed: float) -> _Fit:
        if "pieces" in vars(self):
            raise TypeError(
                f"the saved pieces of {self!r} reach |z| = {fit.edges[-1]:g}, not {needed:.3g}; "
                "pass the function again, in resume's net= or as net.replace(activation=...)"
            )
        degree, tolerance = _ACCURACY[fit.itemsize]
        edges, coefficients = fit.edges, fit.coefficients
        try:
            if needed > _LAST_REACH:
                raise FitError(f"fits end at {_LAST_REACH:g}")
            near_zero = self._sample(self._length * np.linspace(-2, 2, 33))
            if near_zero.dtype == np.float32:  # the function's own rounding is the limit
                tolerance = 5e-7
            fitter = Fitter(
                lambda z: self._sample(z).astype(np.float64),
                degree,
                tolerance,
                float(np.abs(near_zero).max()),
                self._length,
            )
            while edges[-1] < needed:
                inner, outer = edges[-1], max(_FIRST_REACH, _GROWTH * edges[-1])
                lower, below = fitter.cover(-outer, -inner)
                upper, above = fitter.cover(inner, outer)
                edges = np.r_[lower[:-1], edges, upper[1:]]
                coefficients = np.vstack([below, coefficients, above])
        except FitError as error:
            raise FitError(
                f"activation {self!r} cannot be fitted for |z| up to {needed:.3g}: {error}"
            ) from None
        return _Fit(edges, coefficients, fit.itemsize)

    def _sample(self, z: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function(z.copy()))
        except Exception as error:
            raise TypeError(
                f"activation must take a NumPy array (np.vectorize makes a function do so), but "
                f"{self!r} raised {type(error).__name__}: {error}"
            ) from error
        if values.shape != z.shape or values.dtype.kind not in "biuf":
            raise TypeError(
                f"activation must give a real number for each entry of an array, but {self!r} "
                f"gave {values.dtype} of shape {values.shape} for shape {z.shape}"
            )
        bad = ~np.isfinite(values)
        if bad.any():
            nearest = np.where(bad, np.abs(z), np.inf).argmin()
            raise FitError(f"it is {values[nearest]} at z = {z[nearest]:.6g}")
        return values if values.dtype == np.float32 else values.astype(np.float64)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)
