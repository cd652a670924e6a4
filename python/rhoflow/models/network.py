"""The model: a two-layer network, whose hidden units are particles."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from numpy.typing import ArrayLike

from .. import _core
from .._base import checks as check
from .._base.checks import Floats
from .._base.hook import Hook
from .._base.stored import stored_as
from .activations import NonRidge, Unit
from .particles import Particles

if TYPE_CHECKING:
    import torch

# `rhoflow.interop` fills these hooks, so that this layer need not import it or torch.
TO_TORCH: Hook[Callable[["Network"], "torch.nn.Sequential"]] = Hook()
FROM_TORCH: Hook[Callable[["torch.nn.Sequential", float | None], "Network"]] = Hook()


@stored_as("Network")
class Network(Particles):
    """The two-layer network f(x) = α Σᵢ mᵢ aᵢ σ(wᵢ·x + bᵢ), whose N hidden units are particles.

    A network cannot be changed. `Network.random` draws one, and `replace` makes a changed copy.

    Args:
        a: The output weights, (N,), or (N, c) for c outputs.
        w: The input weights, (N, d). The network computes in float32 if these are float32, and
            otherwise in float64.
        b: The biases, (N,), or None for a network without biases.
        activation: The function σ: a name, a `PiecewiseLinear`, a `Polynomial` or any vectorised
            function. It may also be `Radial` or a `Unit`, which take the place of σ(w·x + b).
        alpha: The scale α. At 1 this is the mean-field scaling, and large values lead to the kernel
            limit.
        trainable: The parts that move, among "a", "w" and "b". The others never change.
        mass: The masses mᵢ, (N,), which are 1/N by default. They are used as given, and are not
            normalised.

    Attributes:
        theta: All the particles, (N, D), with the columns a, w, b.
        outputs: The number c of outputs, or None when `a` is a vector and predictions have the
            shape (n,).
    """

    is_share: ClassVar[bool] = False  # whether these are one MPI rank's particles of a network

    def __call__(self, X: ArrayLike) -> Floats:
        """The predictions for the rows of X: (n,), or (n, c) if `a` is a matrix.

        X may be dense, or a SciPy sparse array or matrix.
        """
        return self.predict_unchecked(self.checked_inputs("X", X))

    def checked_inputs(self, name: str, X: ArrayLike) -> Floats:
        """The argument `name` as a matrix of finite inputs, (n, d), or an error that names it."""
        return check.rows(name, X, self.dim, "the network")

    def predict_unchecked(self, inputs: Floats) -> Floats:
        """The predictions for inputs that the caller knows to be a finite matrix, (n, d)."""
        if isinstance(self.activation, Unit):
            weights = self.alpha * self.mass[:, None] * self.a_matrix
            predictions = self.activation.weighted_sum(inputs, self.w, weights).astype(self.dtype)
        else:
            data = _core.Data(inputs, None, _core.Loss.square)
            predictions = self.with_native_activation(
                lambda sigma: self.native.predict(sigma, data)
            )
        return predictions[:, 0] if self.outputs is None else predictions

    def unit_values(self, X: Floats) -> Floats:
        """φ(x; θᵢ) for each row x of X and each particle, (n, N). It leaves out the factor aᵢ."""
        if isinstance(self.activation, NonRidge):
            return self.activation.unit_values(X, self.w)
        z = X.astype(self.dtype) @ self.w.T
        return self.activation(z if self.b is None else z + self.b)

    def to_torch(self) -> "torch.nn.Sequential":
        """Convert to a `torch.nn.Sequential` of Linear, the activation and Linear.

        The module gives the same predictions, but always with the shape (n, c). A step ε of `sgd`
        equals a step of torch's SGD on the loss L, with lr = εN/α² for the first layer and lr = ε/N
        for the last.
        """
        return TO_TORCH.function(self)

    @staticmethod
    def from_torch(module: "torch.nn.Sequential", *, alpha: float | None = None) -> "Network":
        """Convert Sequential(Linear, an activation, Linear) to a network that predicts alike.

        A bias in the last layer becomes one more particle, with w = 0.

        Args:
            module: The torch module. Its parameters that need no gradient become frozen parts.
            alpha: The scale α of the result. The default is α = N, at which a step ε of `sgd`
                equals torch's SGD with lr = ε/N for both layers.
        """
        return FROM_TORCH.function(module, alpha)


def checked_network(name: str, net: Network) -> Network:
    """The argument `name`, which must be a whole network and not one MPI rank's share of one."""
    if check.instance(name, net, Network).is_share:
        raise TypeError("this is one rank's share of a network; its .gather() gives the whole")
    return net
