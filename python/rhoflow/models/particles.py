"""Particles θᵢ = (aᵢ, wᵢ, bᵢ) with their masses: what a network and a reduced state share."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.immutable import Immutable
from .._base.native import Cloud, NativeActivation, sized
from . import activations
from .activations import ActivationLike, AnyUnit, Unit
from .layout import PARTS, Layout, listed_parts

T = TypeVar("T")


class Particles(Immutable):
    """N particles of D numbers each, which a dynamic can move. `Network` documents the arguments.

    Attributes:
        theta: All the particles, (N, D), with the columns a, w, b.
        dim: The dimension d of the inputs.
        has_bias: Whether theta has a column for b.
        outputs: c, or None when `a` is a vector and predictions have shape (n,).
        activation: The function σ, or a unit that is no ridge.
        alpha: The scale α.
        trainable: The parts that move.
        given_mass: The masses, (N,), or None if each is 1/N.
    """

    theta: Floats
    dim: int
    has_bias: bool
    outputs: int | None
    activation: AnyUnit
    alpha: float
    trainable: tuple[str, ...]
    given_mass: Floats | None

    def __init__(
        self,
        a: ArrayLike,
        w: ArrayLike,
        b: ArrayLike | None = None,
        *,
        activation: ActivationLike = "relu",
        alpha: float = 1.0,
        trainable: Iterable[str] = PARTS,
        mass: ArrayLike | None = None,
    ) -> None:
        w = check.matrix("w", w, "(width, dim)")
        a = _per_particle("a", a, len(w), w.dtype, matrix_too=True)
        columns = [a, w] if b is None else [a, w, _per_particle("b", b, len(w), w.dtype)]
        sigma = activations.activation(activation)
        if b is not None and not sigma.ridge:
            raise ValueError(f"a network of {sigma!r} units has no bias")
        self._set(
            theta=np.ascontiguousarray(np.column_stack(columns)),
            dim=(sigma.dim if isinstance(sigma, Unit) else None) or w.shape[1],
            has_bias=b is not None,
            outputs=a.shape[1] if a.ndim == 2 else None,
            activation=sigma,
            alpha=check.positive("alpha", alpha),
            trainable=listed_parts("trainable", trainable),
            given_mass=None if mass is None else _masses(mass, len(w)),
        )

    @classmethod
    def random(
        cls,
        width: int,
        dim: int,
        activation: ActivationLike = "relu",
        *,
        outputs: int | None = None,
        bias: bool = False,
        centered: bool = False,
        a_std: float = 1.0,
        w_std: float | None = None,
        b_std: float = 1.0,
        alpha: float = 1.0,
        trainable: Iterable[str] = PARTS,
        seed: int | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Self:
        """Draw a ~ N(0, a_std²), w ~ N(0, w_std² I) and, with `bias`, b ~ N(0, b_std²).

        `w_std` is 1/√dim unless given. With `centered`, neighbours come in pairs (a, w, b) and
        (−a, w, b), so that f = 0. For one seed, a wider network begins with the narrower one.
        """
        dim = check.integer("dim", dim)
        columns = 1 if outputs is None else check.integer("outputs", outputs)
        count = draws_for(width, columns + dim, centered=centered)
        dtype = check.float_type(dtype)
        streams = np.random.default_rng(check.seed(seed)).spawn(3)

        def draw(part: int, name: str, std: float, *shape: int) -> Floats:
            normals = streams[part].normal(0, check.non_negative(name, std), (count, *shape))
            values = normals.astype(dtype, copy=False)
            return values.repeat(2, axis=0) if centered else values

        a = draw(0, "a_std", a_std, *([] if outputs is None else [columns]))
        if centered:
            a[1::2] *= -1
        w = draw(1, "w_std", dim**-0.5 if w_std is None else w_std, dim)
        b = draw(2, "b_std", b_std) if check.flag("bias", bias) else None
        return cls(a, w, b, activation=activation, alpha=alpha, trainable=trainable)

    @property
    def a(self) -> Floats:
        return self.theta[:, 0] if self.outputs is None else self.theta[:, : self.outputs]

    @property
    def w(self) -> Floats:
        return self.theta[:, self.layout.columns["w"]]

    @property
    def b(self) -> Floats | None:
        return self.theta[:, -1] if self.has_bias else None

    @property
    def mass(self) -> Floats:
        if self.given_mass is None:
            return np.broadcast_to(1 / self.width, self.width)
        return self.given_mass

    @property
    def width(self) -> int:
        return len(self.theta)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.theta.dtype

    @property
    def a_matrix(self) -> Floats:
        """The output weights, always with the shape (N, c)."""
        return self.theta[:, : self.outputs or 1]

    @cached_property
    def layout(self) -> Layout:
        """Which columns of `theta` belong to which part."""
        a_size, b_size = self.outputs or 1, 1 if self.has_bias else 0
        w_size = self.theta.shape[1] - a_size - b_size
        return Layout((a_size, w_size, b_size), self.trainable, self.dtype)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed, or with a new `theta`."""
        source = self
        if "theta" in changes:
            theta = check.matrix("theta", changes.pop("theta"), "(width, D)")
            if theta.shape[1] != self.theta.shape[1]:
                raise ValueError(f"theta needs {self.theta.shape[1]} columns, not {theta.shape[1]}")
            source = self.moved_to(theta.view())
        names = (*PARTS, "activation", "alpha", "trainable")
        arguments = {name: getattr(source, name) for name in names}
        return type(self)(**{**arguments, "mass": self.given_mass, **changes})

    def __repr__(self) -> str:
        shown = {
            "outputs": self.outputs,
            "bias": self.has_bias or None,
            "alpha": self.alpha if self.alpha != 1 else None,
            "trainable": self.trainable if self.trainable != PARTS else None,
        }
        extras = "".join(f", {name}={value}" for name, value in shown.items() if value is not None)
        shape = f"width={self.width}, dim={self.dim}"
        return f"{type(self).__name__}({shape}, {self.activation!r}{extras}, {self.dtype})"

    def moved_to(self, theta: Floats, mass: Floats | None = None) -> Self:
        """A copy with other particles, and perhaps other masses, for use inside a dynamic.

        Unlike `replace`, it neither checks nor copies the arrays, and makes them read-only.
        """
        moved = object.__new__(type(self))
        attributes = moved.__dict__
        attributes.update(self.__dict__, theta=check.frozen(theta))
        # These cached properties depend on the particles.
        attributes.pop("native", None)
        attributes.pop("representative", None)
        if theta.dtype != self.theta.dtype:
            attributes.pop("layout", None)
        if mass is not None:
            attributes["given_mass"] = check.frozen(mass)
        return moved

    def in_float64(self) -> Self:
        """The same particles in double precision."""
        return self if self.dtype == np.float64 else self.moved_to(self.theta.astype(np.float64))

    def with_massless(self, theta: Floats) -> Self:
        """A copy with the rows of `theta` appended as particles that feel forces and exert none."""
        return self.moved_to(
            np.vstack([self.theta, theta], dtype=self.dtype), np.pad(self.mass, (0, len(theta)))
        )

    @cached_property
    def native(self) -> Cloud:
        """The core's copy of the particles, packed along the SIMD lanes."""
        pack: type[Cloud] = sized("Cloud", self.theta.itemsize)
        return pack(
            self.theta,
            self.outputs or 1,
            self.has_bias,
            self.alpha,
            self.given_mass,
            self.native_ranks(),
        )

    def with_native_activation(self, work: Callable[[NativeActivation], T]) -> T:
        """Call `work` with the core's activation in this dtype; see `Activation.with_native`."""
        return self.activation.with_native(self.theta.dtype, work)

    # Particles that are one MPI rank's share of a network override the next four members.

    def native_ranks(self) -> _core.Ranks | None:
        """What the core needs to sum over the ranks; None if all particles are in this process."""
        return None

    def sum_over_ranks(self, values: Floats) -> Floats:
        """The sum, entry by entry, of the `values` that each rank gives."""
        return values

    @property
    def total_width(self) -> int:
        """The number of particles on all ranks together."""
        return self.width

    @property
    def representative(self) -> Self:
        """Enough particles to judge the whole network by, all in this process."""
        return self


ParticlesT = TypeVar("ParticlesT", bound=Particles)


def draws_for(width: int, columns: int, *, centered: bool) -> int:
    """How many particles to draw for a network of this width, which must be possible."""
    width = check.integer("width", width)
    if check.flag("centered", centered) and width % 2:
        raise ValueError(f"a centered network has an even width, not {width}")
    check.fits_in_memory(
        f"a network of width {width:,}", 16.0 * width * columns, "use fewer particles"
    )
    return width // 2 if centered else width


def _per_particle(
    name: str, value: ArrayLike, width: int, dtype: DTypeLike, *, matrix_too: bool = False
) -> Floats:
    with np.errstate(over="ignore"):
        array = check.floats(name, value, dtype)
    if array.ndim not in ((1, 2) if matrix_too else (1,)) or len(array) != width or array.size == 0:
        shapes = f"({width},) or ({width}, outputs)" if matrix_too else f"({width},)"
        raise ValueError(f"{name} must have shape {shapes} to match w, not {array.shape}")
    return check.finite(name, array)


def _masses(mass: ArrayLike, width: int) -> Floats:
    masses = _per_particle("mass", mass, width, np.float64)
    if (masses < 0).any():
        row = (masses < 0).argmax()
        raise ValueError(f"mass must be 0 or more, but is {masses[row]} at row {row}")
    if not masses.any():
        raise ValueError("mass is 0 for every particle")
    return masses.copy()
