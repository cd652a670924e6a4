"""The formulas in plain float64 NumPy, sharing nothing with the core."""

import numpy as np
import rhoflow as rf
from scipy import special


def gaussian(z):
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "leaky_relu": (lambda z: np.where(z > 0, z, z / 100), lambda z: np.where(z > 0, 1, 0.01)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "erf": (lambda z: special.erf(z / np.sqrt(2)), lambda z: 2 * gaussian(z)),
    "sigmoid": (special.expit, lambda z: special.expit(z) * special.expit(-z)),
    "softplus": (lambda z: np.logaddexp(0, z), special.expit),
    "gelu": (lambda z: z * special.ndtr(z), lambda z: special.ndtr(z) + z * gaussian(z)),
    "silu": (
        lambda z: z * special.expit(z),
        lambda z: special.expit(z) * (1 + z * special.expit(-z)),
    ),
    "sin": (np.sin, np.cos),
    "linear": (lambda z: z, np.ones_like),
}


def parts(net, theta=None):
    theta = np.asarray(net.theta if theta is None else theta, float)
    c = net.outputs or 1
    return theta[:, :c], theta[:, c : c + net.dim], 0 if net.b is None else theta[:, -1]


def predict(net, X, theta=None):
    a, w, b = parts(net, theta)
    return net.alpha * ACTIVATIONS[net.activation][0](X @ w.T + b) @ (net.mass[:, None] * a)


def losses_and_residuals(loss, f, y):
    if loss == "softmax":
        one_hot = np.eye(f.shape[1])[y]
        return -(one_hot * special.log_softmax(f, 1)).sum(1), one_hot - special.softmax(f, 1)
    y = y.reshape(f.shape)
    if loss == "logistic":
        return np.logaddexp(0, -y * f), y * special.expit(-y * f)
    return (1 - y * f, y) if loss == "correlation" else (((y - f) ** 2).sum(1) / 2, y - f)


def loss(net, data, theta=None):
    return losses_and_residuals(data.loss, predict(net, data.X, theta), data.y)[0].mean()


def velocity(net, data, theta=None, rows=slice(None)):
    (a, w, b), X = parts(net, theta), data.X[rows].astype(float)
    sigma, slope = (function(X @ w.T + b) for function in ACTIVATIONS[net.activation])
    u = losses_and_residuals(data.loss, predict(net, X, theta), data.y[rows])[1]
    delta = u @ a.T * slope
    v = np.column_stack([sigma.T @ u, delta.T @ X, delta.sum(0)]) / (len(X) * net.alpha)
    return v[:, : net.theta.shape[1]] * per_column(net, dict.fromkeys(net.trainable, 1), 0)


def per_column(net, by_part, default):
    if not isinstance(by_part, dict):
        by_part = dict.fromkeys("awb", by_part)
    counts = [net.outputs or 1, net.w.shape[1], net.b is not None]
    return np.repeat([by_part.get(part, default) for part in "awb"], counts)


def drift(net, data, theta, rows=slice(None), weight_decay=0.0, sphere=False):
    moving = per_column(net, dict.fromkeys(net.trainable, 1), 0)
    v = velocity(net, data, theta, rows) - moving * per_column(net, weight_decay, 0) * theta
    if sphere:
        w, along = parts(net, theta)[1], parts(net, v)[1]
        along -= w * (w * along).sum(1, keepdims=True) / (w * w).sum(1, keepdims=True)
    return v


def sphere(rng, rows, dim):
    X = rng.normal(size=(rows, dim))
    return X * np.sqrt(dim) / np.linalg.norm(X, axis=1, keepdims=True)


def problem(width=7, rows=21, dim=3, activation="tanh", *, loss="square", seed=0, **options):
    """A random network and data to suit it."""
    rng = np.random.default_rng(seed)
    net = rf.Network.random(width, dim, activation, seed=seed, **{"bias": True, **options})
    X = rng.normal(size=(rows, dim)).astype(net.dtype)
    if loss == "softmax":
        y = rng.integers(net.outputs, size=rows)
    elif loss == "square":
        y = rng.normal(size=rows if net.outputs is None else (rows, net.outputs))
    else:
        y = rng.choice([-1.0, 1.0], rows)
    return net, rf.Dataset(X, y, loss=loss)


def assert_close(found, expected, dtype=np.float64, ulps=200):
    """To a multiple of machine epsilon, in the largest entry."""
    assert np.shape(found) == np.shape(expected)
    tolerance = ulps * np.finfo(dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


def unit_gradients(net, X):
    """∇σ* for each row, output and particle: (n, c, N, D), zero for frozen parts."""
    (a, w, b), X = parts(net), np.asarray(X, float)
    c = a.shape[1]
    if isinstance(net.activation, str):
        value, slope = (function(X @ w.T + b) for function in ACTIVATIONS[net.activation])
        inner = slope[:, :, None] * np.c_[X, np.ones(len(X))][:, None, : net.theta.shape[1] - c]
    else:  # a Gaussian bump of scale BUMP
        value, inner = bump(X, w), bump_gradient(X, w)
    outer = np.einsum("ni,cd->ncid", value, np.eye(c))
    gradients = np.concatenate([outer, np.einsum("ic,nik->ncik", a, inner)], axis=3)
    return gradients * per_column(net, dict.fromkeys(net.trainable, 1), 0)


BUMP = 1.3


def bump(X, W):
    return np.exp(-np.square(X[:, None] - W).sum(2) / (2 * BUMP**2))


def bump_gradient(X, W):
    return bump(X, W)[:, :, None] * (X[:, None] - W) / BUMP**2


def jacobian(net, X):
    """∂f/∂Θ, (n, c, N·D)."""
    gradients = net.alpha * net.mass[:, None] * unit_gradients(net, X)
    return gradients.reshape(*gradients.shape[:2], -1)


def ntk(net, X, Z):
    H = np.einsum(
        "ncik,i,mdik->ncmd", unit_gradients(net, X), net.mass, unit_gradients(net, Z), optimize=True
    )
    return H[:, 0, :, 0] if net.outputs is None else H


def differenced_hessian(net, data, direction, h=1e-3):
    """Hess L times a direction, from rhoflow's velocity, which other tests hold to the loss."""
    net = net.replace(theta=net.theta.astype(float))
    direction = direction * per_column(net, dict.fromkeys(net.trainable, 1), 0)
    v = [
        rf.velocity(net.replace(theta=net.theta + k * h * direction), data) for k in (-2, -1, 1, 2)
    ]
    return -(net.alpha**2) * net.mass[:, None] * (v[0] - 8 * v[1] + 8 * v[2] - v[3]) / (12 * h)
