"""SGD with every option as a plain NumPy loop, with its random numbers from their definitions."""

import numpy as np
import rhoflow as rf
from reference import ACTIVATIONS, losses_and_residuals, parts, per_column

NOISE, DROPOUT, LABEL_NOISE, WEIGHT_NOISE = 3, 8, 9, 10  # the generator's streams


def threefry(seed, stream, *counter):
    """Threefry-4x32-20 on arrays of counters, whose fourth word is 0."""
    rotations = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]
    keys = np.array([seed, 0, stream, 0, 0x1BD11BDA ^ seed ^ stream], np.uint32)
    x = [c.astype(np.uint32) + keys[i] for i, c in enumerate(np.broadcast_arrays(*counter, 0))]
    for turn in range(20):
        for i, by in zip((0, 2), rotations[turn % 8], strict=True):
            x[i] = x[i] + x[i + 1]
            x[i + 1] = (x[i + 1] << by | x[i + 1] >> (32 - by)) ^ x[i]
        x[1], x[3] = x[3], x[1]
        if turn % 4 == 3:
            s = turn // 4 + 1
            x = [x[i] + keys[(s + i) % 5] + (s if i == 3 else 0) for i in range(4)]
    return np.stack(x, axis=-1).astype(np.int64)


def normals(seed, stream, step, shape):
    """Box and Muller's method, with four normals from each counter (row, column // 4, step)."""
    rows, columns = np.arange(shape[0])[:, None], np.arange((shape[1] + 3) // 4)
    words = threefry(seed, stream, rows, columns, step)
    first, second = words[..., ::2], words[..., 1::2]
    radius = np.sqrt(-2 * np.log(((first << 8 | second & 255) + 0.5) / 2**40))
    angle = 2 * np.pi * ((second >> 8) + 0.5) / 2**24 - np.pi
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    return pairs.reshape(shape[0], -1)[:, : shape[1]]


def uniforms(seed, step, batch, width):
    """A number in [0, 1) for each sample and unit. Its 32 digits come from 32 random words."""
    places = np.arange(batch)
    runs = np.arange(batch // 32 + 1)[:, None, None] + (np.arange(8) << 28)
    words = threefry(seed, DROPOUT, np.arange(width)[:, None], runs, step).reshape(-1, width, 32)
    digits = words[places // 32] >> (places % 32)[:, None, None] & 1
    return digits @ 0.5 ** np.arange(1, 33)


def polar(matrix):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left * (values > 1e-6 * values[0]) @ right


class Loop:
    """Takes the arguments of `rf.sgd`, with `order="cyclic"`."""

    def __init__(self, net, data, **options):
        self.net, self.data, self.theta = net, data, net.theta.astype(float)
        self.option = lambda name, default=0: options.get(name) or default
        self.moving = per_column(net, dict.fromkeys(net.trainable, 1), 0)
        self.mean, self.square, self.state, self.count = 0, 0, {}, 0

    def normals(self, stream, shape=None):
        return normals(self.option("seed"), stream, self.count, shape or self.theta.shape)

    def drift(self, theta, clip=np.inf):
        net, data, option = self.net, self.data, self.option
        batch, dropout = option("batch", len(data)), option("dropout")
        rows = (self.count // option("reuse", 1) * batch + np.arange(batch)) % len(data)
        X, y, (sigma, slope) = data.X[rows].astype(float), data.y[rows], ACTIVATIONS[net.activation]
        if option("label_noise"):
            noise = self.normals(LABEL_NOISE, (batch, net.outputs or 1))
            y = y + option("label_noise") * noise.reshape(y.shape)
        kept = 1
        if dropout:
            kept = (uniforms(option("seed"), self.count, batch, net.width) >= dropout) / (
                1 - dropout
            )
        a, w, b = parts(net, theta)
        f = net.alpha * (kept * sigma(X @ w.T + b)) @ (net.mass[:, None] * a)
        u = losses_and_residuals(data.loss, f, y)[1] / (batch * net.alpha)

        if option("weight_noise"):
            theta = theta + option("weight_noise") * self.moving * self.normals(WEIGHT_NOISE)
        a, w, b = parts(net, theta)
        delta = u @ a.T * kept * slope(X @ w.T + b)
        v = np.column_stack([(kept * sigma(X @ w.T + b)).T @ u, delta.T @ X, delta.sum(0)])
        v = v[:, : theta.shape[1]] * self.moving
        if np.linalg.norm(v) > clip:
            v *= clip / np.linalg.norm(v)
        v -= self.moving * per_column(net, option("weight_decay"), 0) * theta
        if option("sphere"):
            along = parts(net, v)[1]
            along -= w * (w * along).sum(1, keepdims=True) / (w * w).sum(1, keepdims=True)
        return v

    def direction(self, rule, v, h):
        net, k = self.net, self.count + 1
        match rule:
            case None:
                return v
            case rf.Sign():
                return np.sign(v)
            case rf.Momentum(beta, nesterov):
                self.mean = beta * self.mean + v
                return v + beta * self.mean if nesterov else self.mean
            case rf.Adam(beta1, beta2, eps) | rf.AdamW(_, beta1, beta2, eps):
                self.mean = beta1 * self.mean + (1 - beta1) * v
                self.square = beta2 * self.square + (1 - beta2) * v**2
                adam = self.mean / (1 - beta1**k) / (np.sqrt(self.square / (1 - beta2**k)) + eps)
                return adam - per_column(net, getattr(rule, "decay", 0), 0) * self.theta
            case rf.Muon(beta):
                self.mean = beta * self.mean + v
                a, w, _ = parts(net, direction := self.mean.copy())
                for matrix in (a, w) if a.shape[1] > 1 else (w,):
                    matrix[:] = polar(matrix)
                return direction
            case rf.Kinetic(friction):
                before, kept = self.mean + h * v, np.exp(-friction * h)
                noise = np.sqrt(self.option("temperature") * (1 - kept**2)) * self.normals(NOISE)
                self.mean = kept * before + noise
                return (before + self.mean) / 2
            case rf.Optimizer(update):
                return update(v, self.theta.copy(), self.state, self.count * self.option("step"))
        raise AssertionError(rule)

    def step(self):
        net, option, point = self.net, self.option, self.theta
        rule, t = option("optimizer", None), self.count * option("step")
        h = option("step") * option("schedule", lambda t: 1)(t) * self.moving
        h = h * per_column(net, option("rates", 1), 1)
        if isinstance(rule, rf.SAM):
            v = self.drift(point)
            point = point - rule.radius * v / (np.linalg.norm(v) if rule.normalize else 1)
            rule = rule.inner
        v = self.drift(point, option("clip", np.inf))
        self.theta = self.theta + h * self.direction(rule, v, h)
        if option("temperature") and not isinstance(rule, rf.Kinetic):
            self.theta += np.sqrt(2 * option("temperature") * h) * self.normals(NOISE)
        if option("sphere"):
            w = parts(net, self.theta)[1]
            w *= (np.linalg.norm(net.w, axis=1) / np.linalg.norm(w, axis=1))[:, None]
        self.count += 1

    def run(self):
        for _ in range(self.option("steps")):
            self.step()
        return self.theta
