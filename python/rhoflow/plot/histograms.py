"""The law of one number over a network's particles, beside that of the mean-field limit."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from ..models.particles import Particles
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 400


def histogram(
    net: Particles,
    limit: Particles | None = None,
    *,
    of: Callable[[Particles], ArrayLike] | None = None,
    bins: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a histogram of one number for each particle, with the limit's density over it.

    Args:
        net: The network, whose particles count by their masses.
        limit: A state of `mean_field` or of `rf.reduced`. Its density is smoothed by half a bin.
        of: A function that takes either of them, and gives a number for each particle. The default
            is ‖w‖.
        bins: The number of bins.
        ax: The axes to draw on.
    """
    clouds = [check.instance("net", net, Particles)]
    if limit is not None:
        clouds.append(check.instance("limit", limit, Particles))
    values = [
        np.linalg.norm(cloud.w, axis=1)
        if of is None
        else check.floats("what of gives", check.function("of", of)(cloud))
        for cloud in clouds
    ]
    if any(found.shape != (cloud.width,) for found, cloud in zip(values, clouds, strict=True)):
        raise ValueError("of must give one number for each particle")
    low, high = np.concatenate(values).min(), np.concatenate(values).max()
    # Values that are all but equal get a range around them, so that the bins have a width.
    margin = 0.05 * (abs(high) or 1) if high - low <= 1e-5 * abs(high) else 0
    edges = np.histogram_bin_edges([low - margin, high + margin], check.integer("bins", bins))
    ax, (blue, orange) = style.axes(ax), style.colours(2)
    heights = np.histogram(values[0], edges, weights=net.mass, density=True)[0]
    handles: list[Any] = [ax.stairs(heights, edges, fill=True, color=blue, alpha=0.45)]
    if limit is not None:
        blur = (edges[1] - edges[0]) / 2
        x = np.linspace(edges[0] - 3 * blur, edges[-1] + 3 * blur, _CURVE_POINTS)
        density = [
            np.average(np.exp(-(((at - values[1]) / blur) ** 2) / 2), weights=limit.mass)
            for at in x
        ]
        handles += ax.plot(
            x, np.array(density) / (blur * np.sqrt(2 * np.pi)), color=orange, linewidth=2
        )
        style.legend(ax, handles, [f"N = {net.width:,}", "limit"])
    style.label(
        ax,
        "‖w‖" if of is None else getattr(of, "__name__", "").replace("<lambda>", "value"),
        "density",
    )
    return ax
