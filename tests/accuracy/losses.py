"""Residuals u = −∂ℓ/∂f for f and y of shape (rows, outputs), and the units of `tol`."""

import numpy as np

from .activations import sigmoid


def _softmax_residual(f, one_hot):
    """For the true class, 1 − p is summed from the other classes, so that nothing cancels."""
    odds = np.exp(f - f.real.max(axis=-1, keepdims=True))
    wrong = (1 - one_hot) * odds / odds.sum(axis=-1, keepdims=True)
    return one_hot * wrong.sum(axis=-1, keepdims=True) - wrong


RESIDUALS = {
    "square": lambda f, y: y - f,
    "logistic": lambda f, y: y * sigmoid(-y * f),
    "softmax": _softmax_residual,
    "correlation": lambda f, y: np.broadcast_to(y, f.shape),
}


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def error_scale(loss, f, y):
    """The size by which the root mean square error of the predictions f is divided."""
    if loss == "square":
        return rms(y)
    if loss == "correlation":
        return max(1.0, rms(f))
    return 1.0
