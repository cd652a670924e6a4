"""Any Python function as an activation, by fitting polynomial pieces that the core can run."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ... import _core
from ..._base import checks as check
from ..._base.checks import Floats
from ..._base.native import NativeActivation
from ..._base.stored import stored_as
from .bending_length import bending_length
from .chebyshev import ENTRY_PROBES, FitError, Fitter
from .fitted_pieces import FittedPieces
from .interface import Activation

T = TypeVar("T")

# The degree of the pieces and their relative tolerance, by the bytes in a float.
_ACCURACY = {4: (7, 1e-7), 8: (13, 1e-13)}
_FLOAT32_FUNCTION_TOLERANCE = 5e-7  # a function that returns float32 is no smoother than this
# A fit covers |z| up to its reach, which starts small and grows by a fixed factor when needed.
_FIRST_REACH, _GROWTH, _LAST_REACH = 8.0, 4.0, 1e30
_SAVED_REACH = 128.0  # a saved fit goes as far as a population's quadratures usually look
# A kink is a jump in the slope, across an edge between pieces, of this share of a typical slope.
_LEAST_KINK = 1e-3


@stored_as("Fitted")
class Fitted(Activation):
    """A vectorised Python function as an activation, which the core runs as polynomial pieces.

    The first fit covers [−8, 8], and it is widened whenever the core meets a z beyond it. Widening
    only adds pieces, so no value depends on what was asked for earlier.

    Attributes:
        function: The user's function.
        pieces: The edges and the coefficients of the fit, under "float32" and "float64". Only an
            activation that was loaded from a saved run has this attribute. A file cannot hold the
            function, so such a fit cannot be widened.
    """

    function: Callable[[Any], Any]
    pieces: dict[str, tuple[Floats, Floats]]

    _role = "activation"  # the argument that the function was given as, for messages

    def __init__(self, function: Callable[[Any], Any], *, role: str = _role) -> None:
        self._set(function=function, _role=role)
        self._fit(8)  # a function that cannot be fitted is reported at once
        if not check.acts_on_each_entry(self._evaluate, ENTRY_PROBES):
            raise TypeError(
                f"{self._role} must act on each entry of an array on its own, but what {self!r} "
                "gives for one depends on the others"
            )

    @cached_property
    def kinked(self) -> bool:
        edges = self._fit(8).edges
        knots = edges[(np.abs(edges) < _FIRST_REACH)]
        below, above = (self(knots + side * self.length, 1) for side in (-1e-9, 1e-9))
        typical = np.abs(self(self.length * np.linspace(-4, 4, 64), 1)).max()
        return bool((np.abs(above - below) > _LEAST_KINK * typical).any())

    @property
    def _is_loaded(self) -> bool:
        """Whether this came from a saved run, and so has pieces but no function to call."""
        return "pieces" in vars(self)

    @cached_property
    def length(self) -> float:
        """The scale of z on which the function bends near 0. It is 1 for ordinary functions."""
        return 1.0 if self._is_loaded else bending_length(self._evaluate)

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
        """The core's activation, fitted as far out as is possible. It gives NaN beyond that."""
        fit = self._fit(dtype.itemsize)
        with contextlib.suppress(FitError):
            while True:
                fit = self._widen(fit, _GROWTH * fit.edges[-1])
        return fit.native_with_nan_outside()

    def widest_pieces(self) -> FittedPieces:
        """The float64 fit, with each side on its own taken as far out as is possible."""
        fit, fitter = self._fit(8), self._fitter(8)
        edges, coefficients = fit.edges, fit.coefficients
        with contextlib.suppress(FitError):
            while edges[0] > -_LAST_REACH:
                lower, below = fitter.cover(_GROWTH * edges[0], edges[0])
                edges, coefficients = np.r_[lower[:-1], edges], np.vstack([below, coefficients])
        with contextlib.suppress(FitError):
            while edges[-1] < _LAST_REACH:
                upper, above = fitter.cover(edges[-1], _GROWTH * edges[-1])
                edges, coefficients = np.r_[edges, upper[1:]], np.vstack([coefficients, above])
        return FittedPieces(edges, coefficients, 8)

    @cached_property
    def _fits(self) -> dict[int, FittedPieces]:
        """The fits so far, by the bytes in a float. A loaded activation starts with both."""
        if not self._is_loaded:
            return {}
        return {size: FittedPieces(*self.pieces[f"float{8 * size}"], size) for size in _ACCURACY}

    def matches(self, other: "Fitted") -> bool:
        """Whether the two agree at the middle of each of this one's pieces that both can reach."""
        edges = max((self._fit(size).edges for size in _ACCURACY), key=lambda found: found[-1])
        z = (edges[:-1] + edges[1:]) / 2
        z = z[np.abs(z) < min(self._reach, other._reach)]
        ours = self(z)
        return np.allclose(ours, other(z), 1e-9, 1e-9 * np.median(np.abs(ours)))

    @property
    def _reach(self) -> float:
        """The largest |z| at which this activation may be evaluated."""
        return float(self._fit(8).edges[-1]) if self._is_loaded else np.inf

    def _saved_attributes(self) -> dict[str, Any]:
        if not self._is_loaded:
            # Widen the float64 fit as far as the float32 fit has gone, and to the usual reach.
            for reach in (self._fit(4).edges[-1], _SAVED_REACH):
                with contextlib.suppress(FitError):
                    self(np.array([reach]))
        fits = {f"float{8 * size}": self._fit(size) for size in _ACCURACY}
        pieces = {name: (fit.edges, fit.coefficients) for name, fit in fits.items()}
        return {"function": self.function, "pieces": pieces}

    def _fit(self, itemsize: int) -> FittedPieces:
        """The present fit for floats of this many bytes, which is made on first use."""
        if itemsize not in self._fits:
            empty = FittedPieces(np.zeros(1), np.empty((0, _ACCURACY[itemsize][0] + 1)), itemsize)
            self._fits[itemsize] = self._widen(empty, _FIRST_REACH)
        return self._fits[itemsize]

    def _widen(self, fit: FittedPieces, needed: float) -> FittedPieces:
        """A new fit with the pieces of `fit`, and more on both sides to reach |z| = `needed`."""
        if self._is_loaded:
            raise TypeError(
                f"the saved pieces of {self!r} reach |z| = {fit.edges[-1]:g}, not {needed:.3g}; "
                "pass the function again, in resume's net= or as net.replace(activation=...)"
            )
        edges, coefficients = fit.edges, fit.coefficients
        try:
            if needed > _LAST_REACH:
                raise FitError(f"fits end at {_LAST_REACH:g}")
            fitter = self._fitter(fit.itemsize)
            while edges[-1] < needed:
                inner, outer = edges[-1], max(_FIRST_REACH, _GROWTH * edges[-1])
                lower, below = fitter.cover(-outer, -inner)
                upper, above = fitter.cover(inner, outer)
                edges = np.r_[lower[:-1], edges, upper[1:]]
                coefficients = np.vstack([below, coefficients, above])
        except FitError as error:
            raise FitError(
                f"{self._role} {self!r} cannot be fitted for |z| up to {needed:.3g}: {error}"
            ) from None
        return FittedPieces(edges, coefficients, fit.itemsize)

    def _fitter(self, itemsize: int) -> Fitter:
        degree, tolerance = _ACCURACY[itemsize]
        near_zero = self._evaluate(self.length * np.linspace(-2, 2, 33))
        return Fitter(
            lambda z: self._evaluate(z).astype(np.float64),
            degree,
            _FLOAT32_FUNCTION_TOLERANCE if near_zero.dtype == np.float32 else tolerance,
            float(np.abs(near_zero).max()),
            self.length,
        )

    def _evaluate(self, z: Floats) -> Floats:
        """Call the user's function at z, and check that it gives a finite number for each entry."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function(z.copy()))
        except Exception as error:
            raise TypeError(
                f"{self._role} must take a NumPy array (np.vectorize makes a function do so), but "
                f"{self!r} raised {type(error).__name__}: {error}"
            ) from error
        if values.shape != z.shape or values.dtype.kind not in "biuf":
            raise TypeError(
                f"{self._role} must give a real number for each entry of an array, but {self!r} "
                f"gave {values.dtype} of shape {values.shape} for shape {z.shape}"
            )
        bad = ~np.isfinite(values)
        if bad.any():
            nearest = np.where(bad, np.abs(z), np.inf).argmin()
            raise FitError(f"it is {values[nearest]} at z = {z[nearest]:.6g}")
        return values if values.dtype == np.float32 else values.astype(np.float64)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)
