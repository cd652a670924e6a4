"""A network of infinite width, which is to say its initial law."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.stored import stored_as
from .activations import ActivationLike, AnyUnit, Unit
from .layout import PARTS
from .network import Network
from .particles import draws_for

Law: TypeAlias = Mapping[str, Any] | Callable[[Floats], ArrayLike]


@stored_as("InfiniteNetwork")
class InfiniteNetwork(Immutable):
    """The law a ~ N(0, a_std²), w ~ N(0, w_std² I), b ~ N(0, b_std²), or one of your own.

    `w_std` is 1/√dim unless given, and with `b_std=None` there is no bias.

    Args:
        law: Either {part: law of each of its entries}, where a law is a number or has a quantile
            function `ppf` or `icdf`, as SciPy's distributions do; or a function that maps uniform
            numbers of shape (N, D) to particles `theta` of that shape.
    """

    dim: int
    activation: AnyUnit
    a_std: float
    w_std: float
    b_std: float | None
    outputs: int | None
    alpha: float
    trainable: tuple[str, ...]
    law: Law | None
    has_bias: bool
    w_columns: int

    def __init__(
        self,
        dim: int,
        activation: ActivationLike = "relu",
        *,
        a_std: float = 1.0,
        w_std: float | None = None,
        b_std: float | None = None,
        outputs: int | None = None,
        alpha: float = 1.0,
        trainable: Iterable[str] = PARTS,
        law: Law | None = None,
    ) -> None:
        if isinstance(law, Mapping):
            law = {
                check.one_of("each key of law", part, PARTS): _entry_law(part, law[part])
                for part in law
            }
        elif law is not None:
            check.function("law", law)
        bias = b_std is not None or (isinstance(law, Mapping) and "b" in law)
        # One input is enough to check the rest, and the reduced equations take any dimension.
        small = Network.random(
            1, 1, activation, outputs=outputs, bias=bias, alpha=alpha, trainable=trainable, seed=0
        )
        dim, unit = check.integer("dim", dim), small.activation
        self._set(
            **{
                name: getattr(small, name)
                for name in ("activation", "outputs", "alpha", "trainable", "has_bias")
            },
            dim=(unit.dim if isinstance(unit, Unit) else None) or dim,
            w_columns=dim,
            a_std=check.non_negative("a_std", a_std),
            w_std=dim**-0.5 if w_std is None else check.non_negative("w_std", w_std),
            b_std=None if b_std is None else check.non_negative("b_std", b_std),
            law=law,
        )

    @cached_property
    def template(self) -> Network:
        return self._gaussian(1, centered=False, seed=0, dtype=np.float64)

    def _gaussian(
        self, width: int, *, centered: bool, seed: int | None, dtype: DTypeLike
    ) -> Network:
        names = ("outputs", "a_std", "w_std", "alpha", "trainable")
        settings: dict[str, Any] = {name: getattr(self, name) for name in names}
        return Network.random(
            width,
            self.w_columns,
            self.activation,
            bias=self.has_bias,
            b_std=self.b_std or 0.0,
            centered=centered,
            seed=seed,
            dtype=dtype,
            **settings,
        )

    def sample(
        self,
        width: int,
        *,
        centered: bool = False,
        seed: int | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Network:
        """Independent particles; with `centered`, in pairs (a, w, b) and (−a, w, b)."""
        if self.law is None:
            return self._gaussian(width, centered=centered, seed=seed, dtype=dtype)
        columns = self.template.theta.shape[1]
        shape = draws_for(width, columns, centered=centered), columns
        uniform = np.random.default_rng(check.seed(seed)).uniform(2.0**-60, 1, shape)
        return self._network(
            self._particles(uniform).astype(check.float_type(dtype)), centered=centered
        )

    def quadrature(self, width: int, *, seed: int | None = None) -> Network:
        """Particles from a scrambled Sobol sequence, which follow the law unusually well.

        `width` is a power of two. If a's law is the Gaussian one, they come in centred pairs.
        """
        from scipy.stats import qmc

        check.power_of_two("width", width)
        centered = self.law is None or (isinstance(self.law, Mapping) and "a" not in self.law)
        columns = self.template.theta.shape[1]
        count = draws_for(width, columns, centered=centered)
        sobol = qmc.Sobol(columns, bits=52, rng=check.seed(seed))
        uniform = sobol.random(count) + 2.0**-53
        if centered:  # the mirror image covers the other half of a's first entry
            uniform[:, 0] = 0.5 + uniform[:, 0] * (0.5 - 2.0**-53)
        return self._network(self._particles(uniform), centered=centered)

    def __repr__(self) -> str:
        return f"InfiniteNetwork(dim={self.dim}, {self.activation!r}, alpha={self.alpha:g})"

    def _particles(self, uniform: Floats) -> Floats:
        from scipy.special import ndtri

        if callable(self.law):
            theta = check.result("law", self.law(uniform), uniform.shape, np.float64)
            return check.finite("what law gives", theta)
        theta = np.empty_like(uniform)
        for part, columns in self.template.layout.columns.items():
            law = (self.law or {}).get(part)
            if law is None:
                theta[:, columns] = getattr(self, f"{part}_std") * ndtri(uniform[:, columns])
            else:
                theta[:, columns] = (
                    law if isinstance(law, float) else _quantiles(law)(uniform[:, columns])
                )
        return check.finite("what law gives", theta)

    def _network(self, theta: Floats, *, centered: bool) -> Network:
        if centered:
            theta = theta.repeat(2, axis=0)
            theta[1::2, self.template.layout.columns["a"]] *= -1
        return self.template.replace(theta=theta)


Model: TypeAlias = Network | InfiniteNetwork


def checked_model(name: str, model: Model) -> Model:
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise TypeError(f"{name} must be a Network or an InfiniteNetwork, not {kind}")
    return model


def _quantiles(law: Any) -> Any:
    return getattr(law, "ppf", None) or getattr(law, "icdf", None)


def _entry_law(part: str, law: Any) -> Any:
    return law if _quantiles(law) else check.real(f"law[{part!r}], if it has no ppf,", law)
