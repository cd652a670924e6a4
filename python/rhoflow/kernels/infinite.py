"""The kernels of an infinitely wide network. They treat all outputs alike, and apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._base.checks import Floats
from .._base.native import NativeInfiniteKernel, sized
from ..models.activations import Radial, Unit, ridge_activation
from ..models.activations.named import LEAKS
from ..models.infinite_network import InfiniteNetwork
from .base import Kernel, Product
from .quadrature import Budget, quadrature_for

_FORMS = _core.Dual.__members__


class InfiniteKernel(Kernel):
    coupled = 1

    def __init__(self, model: InfiniteNetwork, rates: tuple[float, ...] | None) -> None:
        self.model, self.like, self.rates = model, model.template, rates
        sigma, (self.a_mean, a_square) = model.activation, _moments_of_a(model)
        gains = (
            (a_square, 0.0, 0.0)
            if rates is None
            else (rates[0], a_square * rates[1], a_square * rates[2])
        )
        self.spreads, self.series = (model.w_std, model.b_std or 0.0), False
        if isinstance(sigma, Radial):
            self.spreads = (1.0, 0.0)
            radial = sigma.scale**-2, model.w_std**2, model.dim
            self.form = _core.DualKernel(_FORMS["radial"], (gains[0], 0, gains[1]), radial=radial)
        elif isinstance(sigma, str) and sigma in LEAKS:
            self.form = _core.DualKernel(_FORMS["arc_cosine"], gains, LEAKS[sigma])
        else:
            self.series = not (isinstance(sigma, str) and sigma in _FORMS)
            self.form = _core.DualKernel(_FORMS["series" if self.series else str(sigma)], gains)

    def dtype(self, X: Floats) -> np.dtype[Any]:
        return X.dtype

    def matrix(self, X: Floats, Z: Floats) -> Floats:
        answer = X.itemsize * len(X) * len(Z)
        native = self._native(X, Z, Budget(max(2**25, answer / 10), uses=1))
        return native.float32_matrix() if X.itemsize == 4 else native.matrix()

    def product(self, X: Floats, Z: Floats) -> Product:
        native = self._native(X, Z, Budget(2**28, uses=30))
        return lambda vectors: native.times(vectors).astype(X.dtype, copy=False)

    def costs(self, rows: int, columns: int) -> tuple[float, float]:
        whole = rows * columns * (self.model.dim + (1000 if self.series else 60))
        return whole, whole

    def _native(self, X: Floats, Z: Floats, budget: Budget) -> NativeInfiniteKernel:
        x = X.astype(np.float64 if self.series else X.dtype, copy=False)
        z = x if Z is X else Z.astype(x.dtype, copy=False)
        rule = None
        if self.series:
            sigma = ridge_activation(self.model.activation)
            rule = quadrature_for(sigma, x, z, *self.spreads, budget)
        prepare: type[NativeInfiniteKernel] = sized("InfiniteKernel", x.itemsize)
        return prepare(self.form, rule, *self.spreads, x, z)


def _moments_of_a(model: InfiniteNetwork) -> tuple[float, float]:
    """E a and E a², once the rest of the law is known to have formulas."""
    instead = "take a finite network from model.quadrature(width) or model.sample(width)"
    if isinstance(model.activation, Unit):
        raise TypeError(f"a Unit of your own has no kernel at infinite width; {instead}")
    if not model.law:
        return 0.0, model.a_std**2
    if not isinstance(model.law, Mapping) or set(model.law) != {"a"}:
        raise ValueError(f"kernels at infinite width need the Gaussian laws of w and b; {instead}")
    law = model.law["a"]
    if not (isinstance(law, float) or hasattr(law, "moment")):
        raise ValueError(f"the law of a must have a method moment(order); or {instead}")
    mean, square = (float(law**k if isinstance(law, float) else law.moment(k)) for k in (1, 2))
    if not np.isfinite(square):
        raise ValueError("the law of a has no finite variance, so there is no kernel")
    mean *= mean**2 > 1e-24 * square
    if mean and (model.outputs or 1) > 1:
        raise ValueError(f"a law of a with mean {mean:g} couples the outputs; {instead}")
    return mean, square
