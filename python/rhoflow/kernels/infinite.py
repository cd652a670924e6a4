"""The tangent kernel and the NNGP kernel of an infinitely wide network.

They are Gaussian expectations over w and b, which the core takes from a closed form or from a
Hermite series. Different outputs are independent, and all have the same kernel.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _core
from .._base.checks import Floats
from .._base.native import NativeInfiniteKernel, sized
from ..models.activations import Radial, Unit, ridge_activation
from ..models.activations.named import LEAKS
from ..models.infinite_network import InfiniteNetwork
from .interface import Kernel, Product
from .quadrature import Budget, quadrature_for

_FORMS = _core.Dual.__members__  # the core's formulas for those expectations, by name
# The cost of one entry beyond its dot product, in multiply-adds.
_SERIES_COST, _CLOSED_FORM_COST = 1000, 60
# A series' coefficients may take this many bytes beside a matrix, or a tenth of the matrix's own.
_MATRIX_BUDGET_BYTES = 2**25
_PRODUCT_BUDGET = Budget(memory=2**28, uses=30)  # a product holds no matrix, and is used again


class InfiniteKernel(Kernel):
    """The kernel of an `InfiniteNetwork`.

    Attributes:
        a_mean: The mean of a under the model's law.
        stds: The standard deviations of w and b, by which the core scales the inputs.
        uses_series: Whether the activation lacks a closed form, and needs a Hermite series.
        form: The core's description of the formula.
    """

    coupled_outputs = 1

    def __init__(self, model: InfiniteNetwork, rates: tuple[float, ...] | None) -> None:
        self.model, self.template, self.rates = model, model.template, rates
        sigma, (self.a_mean, a_square) = model.activation, _moments_of_a(model)
        # The factors on E[σ(x) σ(z)], on x·z E[σ′(x) σ′(z)], and on E[σ′(x) σ′(z)].
        gains = (
            (a_square, 0.0, 0.0)
            if rates is None
            else (rates[0], a_square * rates[1], a_square * rates[2])
        )
        self.stds, self.uses_series = (model.w_std, model.b_std or 0.0), False
        if isinstance(sigma, Radial):
            self.stds = (1.0, 0.0)
            radial = sigma.scale**-2, model.w_std**2, model.dim
            self.form = _core.DualKernel(_FORMS["radial"], (gains[0], 0, gains[1]), radial=radial)
        elif isinstance(sigma, str) and sigma in LEAKS:
            self.form = _core.DualKernel(_FORMS["arc_cosine"], gains, LEAKS[sigma])
        else:
            self.uses_series = not (isinstance(sigma, str) and sigma in _FORMS)
            name = "series" if self.uses_series else str(sigma)
            self.form = _core.DualKernel(_FORMS[name], gains)

    def dtype(self, X: Floats) -> np.dtype[Any]:
        return X.dtype

    def matrix(self, X: Floats, Z: Floats) -> Floats:
        matrix_bytes = X.itemsize * len(X) * len(Z)
        native = self._native(X, Z, Budget(max(_MATRIX_BUDGET_BYTES, matrix_bytes / 10), uses=1))
        return native.float32_matrix() if X.itemsize == 4 else native.matrix()

    def product(self, X: Floats, Z: Floats) -> Product:
        native = self._native(X, Z, _PRODUCT_BUDGET)
        return lambda vectors: native.times(vectors).astype(X.dtype, copy=False)

    def costs(self, x_samples: int, z_samples: int) -> tuple[float, float]:
        entry_cost = _SERIES_COST if self.uses_series else _CLOSED_FORM_COST
        cost = x_samples * z_samples * (self.model.dim + entry_cost)
        return cost, cost  # a product works out every entry again

    def _native(self, X: Floats, Z: Floats, budget: Budget) -> NativeInfiniteKernel:
        """The core's kernel, prepared for these inputs. A series is always summed in float64."""
        x = X.astype(np.float64 if self.uses_series else X.dtype, copy=False)
        z = x if Z is X else Z.astype(x.dtype, copy=False)
        quadrature_rule = None
        if self.uses_series:
            sigma = ridge_activation(self.model.activation)
            quadrature_rule = quadrature_for(sigma, x, z, *self.stds, budget)
        prepare: type[NativeInfiniteKernel] = sized("InfiniteKernel", x.itemsize)
        return prepare(self.form, quadrature_rule, *self.stds, x, z)


def _moments_of_a(model: InfiniteNetwork) -> tuple[float, float]:
    """Return E[a] and E[a²], or raise if the model's law has no formula for its kernel."""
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
    if not mean**2 > 1e-24 * square:  # so small a mean is the rounding of 0
        mean = 0.0
    if mean and (model.outputs or 1) > 1:
        raise ValueError(f"a law of a with mean {mean:g} couples the outputs; {instead}")
    return mean, square
