"""What a network is trained on: a data set, a Gaussian teacher, or a reduced equation's target.

Each objective has three methods. Their arguments are the activation; `a`, (..., N, c); `inner`,
(..., N, d), which is w, with b as one more column if there is a bias; and `weights`, which is
α m a. Leading axes are batch axes.

- `forces` returns E[u·∇σ*] for a and for `inner`. That is α times the velocity.
- `predictions` returns the numbers whose error `tol` bounds.
- `scale` returns the size by which that error is divided.
"""

from dataclasses import dataclass

import numpy as np

from .activations import BUILT_IN, Radial
from .gaussian_kernels import KERNELS
from .losses import RESIDUALS, error_scale, rms


@dataclass(frozen=True)
class Samples:
    """A data set. `inputs` ends with a column of ones if there is a bias; classes are one-hot."""

    inputs: np.ndarray
    y: np.ndarray
    loss: str = "square"

    def units(self, activation, inner):
        """The value of each unit on each row, (..., N, n)."""
        if isinstance(activation, Radial):
            distances = np.square(inner[..., None, :] - self.inputs).sum(axis=-1)
            return np.exp(-distances / (2 * activation.scale**2))
        return activation.value(inner @ self.inputs.T)

    def residuals(self, f):
        """Each row's u, divided by the number of rows."""
        return RESIDUALS[self.loss](f, self.y) / len(self.y)

    def inner_force(self, activation, inner, units, demand):
        """Σₛ demandᵢₛ ∇σ(xₛ; innerᵢ), where demandᵢₛ = aᵢ·uₛ/n."""
        if isinstance(activation, Radial):
            offsets = (self.inputs - inner[..., None, :]) / activation.scale**2
            return ((demand * units)[..., None] * offsets).sum(axis=-2)
        return (demand * activation.slope(inner @ self.inputs.T)) @ self.inputs

    def forces(self, activation, a, inner, weights):
        units = self.units(activation, inner)
        u = self.residuals(units.mT @ weights)
        return units @ u, self.inner_force(activation, inner, units, a @ u.mT)

    def predictions(self, activation, a, inner, weights):
        return self.units(activation, inner).mT @ weights

    def scale(self, predictions):
        return error_scale(self.loss, predictions, self.y)


class Corners(Samples):
    """A multi-index target on the corners z of a cube, for the reduced unit a E σ(u·z + sG).

    `inner` is (u, s), and `inputs` holds the corners. For σ = erf(·/√2) the Gaussian mean is
    σ(u·z / √(1 + s²)).
    """

    def _shrunk(self, inner):
        spread = np.sqrt(1 + inner[..., -1:] ** 2)
        return inner[..., :-1] @ self.inputs.T / spread, spread

    def units(self, activation, inner):
        return BUILT_IN["erf"].value(self._shrunk(inner)[0])

    def inner_force(self, activation, inner, units, demand):
        z, spread = self._shrunk(inner)
        slopes = demand * BUILT_IN["erf"].slope(z) / spread
        along_s = -(slopes * z).sum(axis=-1, keepdims=True) * inner[..., -1:] / spread
        return np.concatenate([slopes @ self.inputs, along_s], axis=-1)


@dataclass(frozen=True)
class Teacher:
    """The square loss against Σⱼ weightsⱼ σ(wⱼ·x) on x ~ N(0, I), with no bias.

    The forces are closed forms. The error's mean square is taken over the rows of `probe`, a
    sample of the inputs that has the teacher's outputs as its targets.
    """

    w: np.ndarray
    weights: np.ndarray
    probe: Samples
    loss = "square"

    def forces(self, activation, a, inner, weights):
        kernel = KERNELS[activation.name]
        teacher_value, teacher_gradient = kernel(inner, self.w, self.weights)
        own_value, own_gradient = kernel(inner, inner, weights)
        return teacher_value - own_value, a * (teacher_gradient - own_gradient)

    def predictions(self, activation, a, inner, weights):
        return self.probe.predictions(activation, a, inner, weights)

    def scale(self, predictions):
        return self.probe.scale(predictions)


class Overlaps(Teacher):
    """The same flow seen as a, R = WBᵀ and Q = WWᵀ, which do not determine the predictions.

    The error is therefore that of these numbers, relative to their size where that is over 1.
    """

    def predictions(self, activation, a, inner, weights):
        return np.hstack([a, inner @ self.w.T, inner @ inner.T])

    def scale(self, predictions):
        return max(1.0, rms(predictions))
