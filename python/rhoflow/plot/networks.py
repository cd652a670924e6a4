"""Figures of what a network predicts, over its data."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._base import checks as check
from .._base.arrays import thinned
from .._base.checks import Floats
from ..data import labels
from ..data.dataset import Dataset
from ..kernels.predictor import KernelPredictor
from ..models.network import Network
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 4000  # the most samples or particles that a figure shows
_RESOLUTION = 240  # the points along each axis at which predictions are drawn
_MOST_IN_LEGEND = 12  # with more classes there is no legend
Predictor: TypeAlias = Network | KernelPredictor


def decision_regions(net: Predictor, data: Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the data, and shade the plane by the predicted class, paler where that is unsure.

    With more than two features, the plane passes through the data's mean along its two principal
    axes.
    """
    template = _checked_template(net, data)
    if data.classes is None or data.class_names is None or data.dim < 2:
        raise ValueError("decision regions need classes and two features or more; see plot.fit")
    X: Floats = thinned(data.X, MOST_POINTS).astype(np.float64)
    # The figure's point p stands for the input origin + p @ basis.
    basis: Floats
    if data.dim == 2:
        mean, std = data.scaling or (np.zeros(2), np.ones(2))
        points, names = mean + std * X, data.feature_names
        origin, basis = -mean / std, np.diag(1 / std)
    else:
        origin = X.mean(axis=0)
        basis = principal_plane(X - origin)
        points, names = (X - origin) @ basis.T, ("principal axis 1", "principal axis 2")

    margin = 0.08 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _RESOLUTION).T
    f = net(origin + np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2) @ basis)
    classes = data.output_labels(template) if data.loss.takes_classes else data.classes
    logits = f if data.loss.takes_classes else np.column_stack([np.zeros(len(f)), f])
    ranked = np.sort(logits, axis=1)
    lead = (ranked[:, -1] - ranked[:, -2]).reshape(_RESOLUTION, _RESOLUTION)
    palette = style.colours(len(classes))
    shading = palette[logits.argmax(axis=1)].reshape(_RESOLUTION, _RESOLUTION, 4)
    # The opacity grows with the best class's lead over the next.
    shading[..., 3] = 0.06 + 0.26 * np.tanh(lead / 2)

    ax = style.axes(ax)
    ax.imshow(shading, extent=(xs[0], xs[-1], ys[0], ys[-1]), origin="lower", aspect="auto")
    dots = [
        ax.scatter(points[own, 0], points[own, 1], s=16, color=colour, edgecolor="white", lw=0.4)
        for own, colour in zip(
            thinned(data.y, MOST_POINTS) == data.classes[:, None],
            palette[labels.positions(data.classes, classes)],
            strict=True,
        )
    ]
    if len(dots) <= _MOST_IN_LEGEND:
        style.legend(ax, dots, data.class_names)
    style.label(ax, *names)
    return ax


def fit(net: Predictor, data: Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the network's curve through the data or, with several features, f against y."""
    template = _checked_template(net, data)
    ax, (blue, orange) = style.axes(ax), style.colours(2)
    X, y = thinned(data.X, MOST_POINTS), thinned(data.y, MOST_POINTS)
    if data.loss.takes_classes:
        y = labels.positions(y, data.output_labels(template))

    def predict(inputs: Floats) -> np.ndarray:
        return net(inputs).argmax(axis=1) if data.loss.takes_classes else net(inputs)

    if data.dim == 1:
        mean, std = data.scaling or (0.0, 1.0)
        line = np.linspace(X.min(), X.max(), _RESOLUTION)[:, None]
        ax.plot(mean + std * X, y, ".", color=blue, alpha=0.6)
        ax.plot(mean + std * line, predict(line), color=orange, linewidth=2)
        style.label(ax, data.feature_names[0], data.target_name)
    else:
        ax.plot([y.min(), y.max()], [y.min(), y.max()], color="0.6", linewidth=1)
        ax.plot(y.ravel(), predict(X).ravel(), ".", color=blue, alpha=0.6)
        style.label(ax, data.target_name, "prediction")
    return ax


def _checked_template(net: Predictor, data: Dataset) -> Network:
    """Check that the model suits the data, and return a network with its inputs and outputs."""
    if not isinstance(data, Dataset):
        raise TypeError(
            f"data must be a Dataset, such as .sample(n) gives, not {type(data).__name__}"
        )
    template = (
        net.template if isinstance(net, KernelPredictor) else check.instance("net", net, Network)
    )
    data.targets_for(template)
    return template


def principal_plane(rows: Floats) -> Floats:
    """Return a matrix's two leading right singular vectors, as orthonormal rows."""
    # A row of zeros changes no axis, and lets a single row have two of them.
    padded = np.vstack([rows, np.zeros_like(rows[:1])])
    return np.asarray(np.linalg.svd(padded, full_matrices=False)[2][:2])
