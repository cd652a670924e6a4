"""The model: a two-layer network as a cloud of particles."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _checks as check
from . import _core, activations
from ._checks import Floats
from ._immutable import Immutable
from ._native import Cloud, NativeActivation, sized
from .activations import Activation, ActivationLike, NonRidge, Unit
from .parts import PARTS, PerPart, listed_parts, per_part

if TYPE_CHECKING:
    import torch

T = TypeVar("T")


class Network(Immutable):
    """f(x) = α Σᵢ mᵢ aᵢ σ(wᵢ·x + bᵢ), with masses mᵢ = 1/N unless they are given.

    Args:
        a: Output weights, (N,), or (N, c) for c outputs.
        w: Input weights, (N, d). Work is in float32 if these are, and otherwise in float64.
        b: Biases, (N,), or None for a network without.
        activation: A name, a `PiecewiseLinear`, a `Polynomial` or any vectorised function; or
            `Radial` or a `Unit`, which take the place of σ(w·x + b).
        alpha: The scale α. Large values lead to the kernel limit.
        trainable: The parts that move. The others never change.
        mass: The masses, (N,). They are used as given, not normalised.

    Attributes:
        theta: All the particles, (N, D), with the columns a, w, b.
        outputs: c, or None when `a` is a vector and predictions have shape (n,).
    """

    _refusal = ""  # why functions of networks cannot take a subclass
    theta: Floats
    dim: int
    has_bias: bool
    outputs: int | None
    activation: Activation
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
    ) -> "Network":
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
        return self.theta[:, self._columns["w"]]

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

    def __call__(self, X: ArrayLike) -> Floats:
        """The predictions for the rows of X: (n,), or (n, c) if `a` is a matrix."""
        return self._predict(self._inputs("X", X))

    def _inputs(self, name: str, X: ArrayLike) -> Floats:
        return check.rows(name, X, self.dim, "the network")

    def _predict(self, inputs: Floats) -> Floats:
        if isinstance(self.activation, Unit):
            weights = self.alpha * self.mass[:, None] * self._outer
            predictions = self.activation._sum(inputs, self.w, weights).astype(self.dtype)
        else:
            data = _core.Data(inputs, None, _core.Loss.square)
            predictions = self._apply(lambda sigma: self._cloud.predict(sigma, data))
        return predictions[:, 0] if self.outputs is None else predictions

    def replace(self, **changes: Any) -> "Network":
        """A copy with some of the constructor's arguments changed, or with a new `theta`."""
        source = self
        if "theta" in changes:
            theta = check.matrix("theta", changes.pop("theta"), "(width, D)")
            if theta.shape[1] != self.theta.shape[1]:
                raise ValueError(f"theta needs {self.theta.shape[1]} columns, not {theta.shape[1]}")
            source = self._moved_to(theta.view())
        names = (*PARTS, "activation", "alpha", "trainable")
        arguments = {name: getattr(source, name) for name in names}
        return type(self)(**{**arguments, "mass": self.given_mass, **changes})

    def to_torch(self) -> "torch.nn.Sequential":
        """Linear, the activation and Linear, with the same outputs, always as (n, c).

        A step ε of `sgd` is torch's SGD on L with lr = εN/α² for the first layer and ε/N for the
        last.
        """
        from .sequential import to_torch

        return to_torch(self)

    @staticmethod
    def from_torch(module: "torch.nn.Sequential", *, alpha: float | None = None) -> "Network":
        """From Sequential(Linear, an activation, Linear), with the same outputs.

        By default α = N, where both layers have lr = ε/N. A bias in the last layer becomes one more
        unit, with w = 0.
        """
        from .sequential import from_torch

        return from_torch(module, alpha)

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

    def _moved_to(self, theta: Floats, mass: Floats | None = None) -> "Network":
        """This network at other particles, and perhaps masses, which it takes over, unchecked."""
        moved = object.__new__(type(self))
        moved.__dict__.update(self.__dict__, theta=check.frozen(theta))
        moved.__dict__.pop("_cloud", None)
        moved.__dict__.pop("_stand_in", None)
        if mass is not None:
            moved._set(given_mass=mass)
        return moved

    def _in_float64(self) -> "Network":
        return self if self.dtype == np.float64 else self._moved_to(self.theta.astype(np.float64))

    def _rates(self, rates: PerPart = 1.0) -> tuple[float, ...]:
        """For a, w and b; 0 for a part that is frozen or absent."""
        moves = (part in self.trainable and part in self._columns for part in PARTS)
        wanted = per_part("rates", rates, 1.0)
        return tuple(rate * moving for rate, moving in zip(wanted, moves, strict=True))

    def _by_column(self, values: tuple[float, ...]) -> Floats:
        """From a number for each of a, w and b to one for each column of theta."""
        counts = [self.outputs or 1, self.w.shape[1], self.has_bias]
        return np.repeat(values, counts).astype(self.dtype)

    def _with_massless(self, theta: Floats) -> "Network":
        """With more particles, which feel the forces and exert none."""
        return self._moved_to(
            np.vstack([self.theta, theta], dtype=self.dtype), np.pad(self.mass, (0, len(theta)))
        )

    def _unit_values(self, X: Floats) -> Floats:
        """φ(x, θᵢ), (n, N)."""
        if isinstance(self.activation, NonRidge):
            return self.activation._values(X, self.w)
        z = X.astype(self.dtype) @ self.w.T
        return self.activation(z if self.b is None else z + self.b)

    def _apply(self, work: Callable[[NativeActivation], T]) -> T:
        return self.activation._apply(self.theta.dtype, work)

    @cached_property
    def _columns(self) -> dict[str, slice]:
        """Each part's columns of theta."""
        edges = (0, self.outputs or 1, self.theta.shape[1] - self.has_bias, self.theta.shape[1])
        spans = zip(PARTS, edges, edges[1:], strict=False)
        return {part: slice(start, stop) for part, start, stop in spans if start < stop}

    @cached_property
    def _cloud(self) -> Cloud:
        pack: type[Cloud] = sized("Cloud", self.theta.itemsize)
        return pack(
            self.theta,
            self.outputs or 1,
            self.has_bias,
            self.alpha,
            self.given_mass,
            self._native_ranks(),
        )

    def _native_ranks(self) -> _core.Ranks | None:
        return None

    def _sum_over_ranks(self, values: Floats) -> Floats:
        """The sums of each process's numbers, for a network that lies across several."""
        return values

    @property
    def _whole_width(self) -> int:
        return self.width

    @property
    def _outer(self) -> Floats:
        """a, always as (N, c)."""
        return self.theta[:, : self.outputs or 1]

    @property
    def _moving(self) -> NDArray[np.bool_]:
        """The columns of theta that are trainable."""
        return self._by_column(self._rates()) > 0

    @property
    def _stand_in(self) -> "Network":
        """Particles enough to judge the whole network by, all in this process."""
        return self


def checked_network(name: str, net: Network) -> Network:
    if check.instance(name, net, Network)._refusal:
        raise TypeError(net._refusal)
    return net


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
    if array.ndim not in (1, 1 + matrix_too) or len(array) != width or array.size == 0:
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
