"""A network of infinite width, which is described by the law of its initial particles."""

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
    """The limit N → ∞ of a network whose particles are drawn independently from one law.

    By default the law is a ~ N(0, a_std²), w ~ N(0, w_std² I) and, if there is a bias, b ~ N(0,
    b_std²).

    Args:
        dim: The dimension d of the inputs.
        activation: As for `Network`.
        a_std: The standard deviation of each output weight.
        w_std: The standard deviation of each input weight. The default is 1/√dim.
        b_std: The standard deviation of the bias. With None there is no bias, unless `law` has the
            key "b".
        outputs: The number c of outputs, or None for predictions of shape (n,).
        alpha: The scale α.
        trainable: The parts that move.
        law: A law in place of the Gaussian one, in either of two forms. A dictionary gives some
            parts a law for each of their entries: a constant, or an object with a quantile function
            `ppf` or `icdf`, as SciPy's distributions have. A function maps uniform numbers of shape
            (N, D) to particles `theta` of that shape.

    Attributes:
        w_columns: The length of each w. It differs from `dim` only for a `Unit` that has a `dim` of
            its own.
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
                check.one_of("each key of law", part, PARTS): _checked_entry_law(part, law[part])
                for part in law
            }
        elif law is not None:
            check.function("law", law)
        bias = b_std is not None or (isinstance(law, Mapping) and "b" in law)
        # A tiny network checks the other arguments. It has one input, since `dim` may be huge when
        # the model is meant for the reduced equations.
        small = Network.random(
            1, 1, activation, outputs=outputs, bias=bias, alpha=alpha, trainable=trainable, seed=0
        )
        dim, unit = check.integer("dim", dim), small.activation
        self._set(
            **{
                name: getattr(small, name)
                for name in ("activation", "outputs", "alpha", "trainable", "has_bias")
            },
            dim=unit.dim if isinstance(unit, Unit) and unit.dim is not None else dim,
            w_columns=dim,
            a_std=check.non_negative("a_std", a_std),
            w_std=dim**-0.5 if w_std is None else check.non_negative("w_std", w_std),
            b_std=None if b_std is None else check.non_negative("b_std", b_std),
            law=law,
        )

    @cached_property
    def template(self) -> Network:
        """A network of one particle, with this model's layout, activation and other settings."""
        return self._gaussian_network(1, centered=False, seed=0, dtype=np.float64)

    def _gaussian_network(
        self, width: int, *, centered: bool, seed: int | None, dtype: DTypeLike
    ) -> Network:
        names = ("outputs", "a_std", "w_std", "alpha", "trainable")
        settings: dict[str, Any] = {name: getattr(self, name) for name in names}
        return Network.random(
            width,
            self.w_columns,
            self.activation,
            bias=self.has_bias,
            b_std=0.0 if self.b_std is None else self.b_std,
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
        """Draw a `Network` of `width` independent particles from the law.

        With `centered`, the particles come in pairs (a, w, b) and (−a, w, b), so that f = 0.
        """
        if self.law is None:
            return self._gaussian_network(width, centered=centered, seed=seed, dtype=dtype)
        columns = self.template.theta.shape[1]
        shape = draws_for(width, columns, centered=centered), columns
        # The lower end is above 0, where a quantile function may be infinite.
        uniform = np.random.default_rng(check.seed(seed)).uniform(2.0**-60, 1, shape)
        return self._network_of(
            self._theta_from_uniform(uniform).astype(check.float_type(dtype)), centered=centered
        )

    def quadrature(self, width: int, *, seed: int | None = None) -> Network:
        """A `Network` whose particles follow the law more evenly than independent ones do.

        The particles come from a scrambled Sobol sequence, so `width` must be a power of two. If
        the law of a is the default Gaussian, they come in pairs (a, w, b) and (−a, w, b).
        """
        from scipy.stats import qmc

        check.power_of_two("width", width)
        centered = self.law is None or (isinstance(self.law, Mapping) and "a" not in self.law)
        columns = self.template.theta.shape[1]
        count = draws_for(width, columns, centered=centered)
        sobol = qmc.Sobol(columns, bits=52, rng=check.seed(seed))
        uniform = sobol.random(count) + 2.0**-53  # half a grid step keeps every point inside (0, 1)
        if centered:
            # Draw the first entry of a from its positive half. The pairs supply the negative half.
            uniform[:, 0] = 0.5 + uniform[:, 0] * (0.5 - 2.0**-53)
        return self._network_of(self._theta_from_uniform(uniform), centered=centered)

    def __repr__(self) -> str:
        return f"InfiniteNetwork(dim={self.dim}, {self.activation!r}, alpha={self.alpha:g})"

    def _theta_from_uniform(self, uniform: Floats) -> Floats:
        """Map uniform numbers in (0, 1), (N, D), to particles that have this model's law."""
        from scipy.special import ndtri

        if callable(self.law):
            theta = check.result("law", self.law(uniform), uniform.shape, np.float64)
            return check.finite("what law gives", theta)
        theta = np.empty_like(uniform)
        for part, columns in self.template.layout.columns.items():
            law = (self.law or {}).get(part)
            if law is None:
                theta[:, columns] = getattr(self, f"{part}_std") * ndtri(uniform[:, columns])
            elif isinstance(law, float):
                theta[:, columns] = law
            else:
                theta[:, columns] = _quantile_function(law)(uniform[:, columns])
        return check.finite("what law gives", theta)

    def _network_of(self, theta: Floats, *, centered: bool) -> Network:
        """The network of these particles. With `centered`, each is followed by its copy with −a."""
        if centered:
            theta = theta.repeat(2, axis=0)
            theta[1::2, self.template.layout.columns["a"]] *= -1
        return self.template.replace(theta=theta)


Model: TypeAlias = Network | InfiniteNetwork


def checked_model(name: str, model: Model) -> Model:
    """The argument `name`, which must be a network of finite or infinite width."""
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise TypeError(f"{name} must be a Network or an InfiniteNetwork, not {kind}")
    return model


def _quantile_function(law: Any) -> Any:
    """The inverse of the law's distribution function, or None if the object has none."""
    return getattr(law, "ppf", None) or getattr(law, "icdf", None)


def _checked_entry_law(part: str, law: Any) -> Any:
    """The law of each entry of a part: an object with a quantile function, or a constant."""
    return law if _quantile_function(law) else check.real(f"law[{part!r}], if it has no ppf,", law)
