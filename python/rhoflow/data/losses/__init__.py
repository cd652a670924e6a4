"""Losses: the built-in ones by name, Huber's, and a user's own."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .fitted import FittedErrorLoss, FittedMarginLoss
from .formulas import OfBatch, PythonLoss
from .interface import CoreLoss, CurvatureRoot, LossKind, Targets
from .named import CORRELATION, LOSSES
from .profiles import Huber

__all__ = [
    "CORRELATION",
    "LOSSES",
    "CoreLoss",
    "CurvatureRoot",
    "Huber",
    "Loss",
    "LossKind",
    "LossLike",
    "Targets",
    "checked_loss",
]

LossLike: TypeAlias = str | LossKind


def Loss(
    *,
    of_error: Callable[[Any], Any] | None = None,
    of_margin: Callable[[Any], Any] | None = None,
    value: OfBatch | None = None,
    residual: OfBatch | None = None,
) -> LossKind:
    """Make a loss of your own, to pass as `loss=` to a data set or a population.

    Give `of_error`, or `of_margin`, or both `value` and `residual`. The first two are fitted with
    polynomial pieces here, once, and then run in the core. The last two are called at every step.

    Args:
        of_error: A vectorised function g, for the loss g(y − f) summed over the outputs.
        of_margin: A vectorised function g, for the loss g(yf) summed over the outputs. The targets
            are ±1, or 0 and 1.
        value: Takes the predictions f and the targets y of a batch of m rows, each (m,) or (m, c).
            It gives each row's own loss ℓ, (m,) or (m, c), or else the batch's loss L as one
            number. Row weights and natural gradient need the former.
        residual: Takes the same, and gives u = −∂ℓ/∂f in the shape of f. If L is no mean over the
            rows, it gives −m ∂L/∂f.
    """
    functions = {"of_error": of_error, "of_margin": of_margin, "value": value, "residual": residual}
    given: dict[str, Any] = {
        name: function for name, function in functions.items() if function is not None
    }
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
    match list(given):
        case ["of_error"]:
            return FittedErrorLoss(given["of_error"])
        case ["of_margin"]:
            return FittedMarginLoss(given["of_margin"])
        case ["value", "residual"]:
            return PythonLoss(given["value"], given["residual"])
    raise TypeError(
        "Loss takes of_error, or of_margin, or both value and residual, but was given "
        + (" and ".join(given) or "none of them")
    )


def checked_loss(loss: object) -> LossKind:
    """The loss for the argument `loss`, which is a name or a loss itself."""
    if isinstance(loss, LossKind):
        return loss
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    raise ValueError(
        f"loss must be one of {', '.join(map(repr, LOSSES))}, a Huber or a Loss, not {loss!r}"
    )
