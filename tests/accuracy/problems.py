"""One question for a flow, in plain arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .losses import rms


@dataclass(frozen=True)
class Problem:
    """A start, an objective and the options of `gradient_flow`, under the same names.

    Attributes:
        a: The output weights, (N, c).
        inner: The input weights, (N, d), with the biases as one more column if `bias` is true.
        times: The times of the records. The first is 0 and the last is the end time.
        dtype: The precision in which rhoflow works. It holds the start and the data exactly.
    """

    activation: Any
    objective: Any
    a: np.ndarray
    inner: np.ndarray
    times: np.ndarray
    tol: float = 1e-6
    bias: bool = False
    alpha: float = 1.0
    given_mass: np.ndarray | None = None
    trainable: str = "awb"
    rates: dict = field(default_factory=dict)
    weight_decay: dict = field(default_factory=dict)
    sphere: bool = False
    birth_death: float = 0.0
    schedule: Any = None
    dtype: type = np.float64
    kind: str = ""

    @property
    def dim(self):
        return self.inner.shape[1] - self.bias

    @property
    def mass(self):
        if self.given_mass is None:
            return np.full(len(self.a), 1 / len(self.a))
        return self.given_mass

    @property
    def parts(self):
        """The start of each part, by its name."""
        parts = {"a": self.a, "w": self.inner[:, : self.dim]}
        if self.bias:
            parts["b"] = self.inner[:, -1:]
        return parts

    def predictions(self, a, inner, mass):
        return self.objective.predictions(self.activation, a, inner, self.alpha * mass[:, None] * a)

    def error(self, found, exact):
        """The error of one record's predictions, in the units of `tol`."""
        return rms(found - exact) / self.objective.scale(exact)

    def __str__(self):
        words = [self.kind, self.activation.name, self.objective.loss]
        words.append(f"N={len(self.a)} d={self.dim} c={self.a.shape[1]}")
        if hasattr(self.objective, "y"):
            words.append(f"n={len(self.objective.y)}")
        words += [f"{name}~{np.abs(part).max():.0e}" for name, part in self.parts.items()]
        words += [f"frozen:{name}" for name in self.parts if name not in self.trainable]
        options = {
            "alpha": self.alpha != 1,
            "masses": self.given_mass is not None,
            "rates": self.rates,
            "decay": self.weight_decay,
            "sphere": self.sphere,
            "birth_death": self.birth_death,
            type(self.schedule).__name__: self.schedule,
            "float32": self.dtype is np.float32,
        }
        words += [name for name, used in options.items() if used]
        return " ".join([*words, f"t={self.times[-1]:.1e} tol={self.tol:.0e}"])
