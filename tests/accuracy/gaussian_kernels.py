"""Closed forms of k(w, v) = E[σ(w·x) σ(v·x)] for x ~ N(0, I).

Each function takes w, (..., N, d); v, (..., M, d); and weights, (..., M, 1). It returns
Σⱼ weightsⱼ k(wᵢ, vⱼ), (..., N, 1), and the gradient of that in wᵢ, (..., N, d).
"""

import numpy as np


def _squares(w):
    return (w * w).sum(axis=-1, keepdims=True)


def _summed(value, along_v, along_w, w, v, weights):
    """The sums over j of a kernel whose gradient in w is along_v · v + along_w · w."""
    return value @ weights, along_v @ (weights * v) + (along_w @ weights) * w


def _erf(w, v, weights):
    """k = (2/π) arcsin(w·v / √((1 + ‖w‖²)(1 + ‖v‖²)))"""
    overlap, own = w @ v.mT, 1 + _squares(w)
    product = own * (1 + _squares(v)).mT
    value = 2 / np.pi * np.arcsin(overlap / np.sqrt(product))
    along_v = 2 / np.pi / np.sqrt(product - overlap**2)
    return _summed(value, along_v, -along_v * overlap / own, w, v, weights)


def _square(w, v, weights):
    """k = ‖w‖²‖v‖² + 2 (w·v)²"""
    overlap, other = w @ v.mT, _squares(v).mT
    return _summed(_squares(w) * other + 2 * overlap**2, 4 * overlap, 2 * other, w, v, weights)


def _relu(w, v, weights):
    """k = ‖w‖‖v‖ (sin φ + (π − φ) cos φ) / 2π, where φ is the angle between w and v."""
    own, other = np.sqrt(_squares(w)), np.sqrt(_squares(v))
    first, second = (w / own)[..., :, None, :], (v / other)[..., None, :, :]
    # Unlike an arc cosine, the half-angle formula keeps the digits of a small angle.
    tangent = np.sqrt(_squares(first - second) / _squares(first + second))
    angle = 2 * np.arctan(tangent[..., 0])
    along_v, along_w = (np.pi - angle) / (2 * np.pi), np.sin(angle) * other.mT / (2 * np.pi * own)
    return _summed(along_v * (w @ v.mT) + along_w * own**2, along_v, along_w, w, v, weights)


KERNELS = {"erf": _erf, "z²": _square, "relu": _relu}
