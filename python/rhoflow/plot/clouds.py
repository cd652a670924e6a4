"""The particles: where they are, how they move, and their law beside the limit's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Floats
from ..models.particles import Particles
from ..reduced import Reduced
from ..runs.run import Run, kept_states
from . import style
from .networks import MOST_POINTS, principal_plane

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes


class _View:
    """One plane, and one scale of dots, for all the states of a run."""

    def __init__(self, like: Particles) -> None:
        self.size = np.abs(like.a).max() or 1
        columns = like.w.shape[1]
        letter = "reduced coordinate " if isinstance(like, Reduced) else "w"
        self.plane = principal_plane(like.w[:MOST_POINTS]) if columns > 2 else None
        self.names = (
            (f"{letter}1", "a" if like.b is None else "b")
            if columns == 1
            else (f"{letter}1", f"{letter}2")
            if columns == 2
            else ("w, principal axis 1", "w, principal axis 2")
        )

    def points(self, net: Particles) -> Floats:
        w = net.w[:MOST_POINTS]
        if w.shape[1] == 1:
            return np.column_stack([w, net.theta[:MOST_POINTS, 0 if net.b is None else -1]])
        return w if self.plane is None else w @ self.plane.T

    def colours(self, net: Particles) -> Any:
        a = net.a_matrix[:MOST_POINTS]
        groups = a.argmax(axis=1) if a.shape[1] > 1 else (a[:, 0] > 0).astype(int)
        return style.colours(max(a.shape[1], 2))[groups]

    def sizes(self, net: Particles) -> Floats:
        weight = np.abs(net.a_matrix).max(axis=1) * net.mass / net.mass.mean()
        return np.asarray(1 + 14 * np.minimum(weight[:MOST_POINTS] / self.size, 10))

    def draw(self, net: Particles, ax: "Axes") -> Any:
        x, y = self.points(net).T
        style.label(ax, *self.names)
        return ax.scatter(x, y, s=self.sizes(net), c=self.colours(net), alpha=0.6, lw=0, zorder=3)


def particles(net: Particles, *, like: Particles | None = None, ax: "Axes | None" = None) -> "Axes":
    """The first 4,000 particles' w, sized by m|a| and coloured by a's sign or its largest output.

    With more than two inputs, w is projected on its two principal axes. Pass one network as `like`
    to draw others in its plane and on its scale.
    """
    check.instance("net", net, Particles)
    if like is not None and check.instance("like", like, Particles).w.shape[1] != net.w.shape[1]:
        raise ValueError(f"like must have the network's dim={net.dim}, not {like.dim}")
    view = _View(net if like is None else like)
    ax = style.axes(ax)
    view.draw(net, ax)
    return ax


def paths(run: Run[Particles], *, count: int = 200, ax: "Axes | None" = None) -> "Axes":
    """The paths of the first `count` particles, ending in dots. The run needs `keep=True`."""
    from matplotlib.collections import LineCollection

    states, count = kept_states(run), check.integer("count", count)
    view, ax = _View(states[-1]), style.axes(ax)
    lines = np.stack([view.points(state)[:count] for state in states], axis=1)
    ax.add_collection(
        LineCollection(list(lines), colors=view.colours(states[-1])[:count], lw=0.7, alpha=0.5)
    )
    view.draw(states[-1].replace(theta=states[-1].theta[:count], mass=states[-1].mass[:count]), ax)
    return ax


def animate(run: Run[Particles], *, ax: "Axes | None" = None) -> "FuncAnimation":
    """The cloud at each record; the run needs `keep=True`. Use `.to_jshtml()` or `.save(path)`."""
    from matplotlib.animation import FuncAnimation

    states = kept_states(run)
    view, axes = _View(states[-1]), style.axes(ax)
    dots = view.draw(states[0], axes)
    for state in states:
        axes.update_datalim(view.points(state))
    axes.autoscale_view()

    def show(frame: int) -> list[Any]:
        state = states[frame]
        dots.set(offsets=view.points(state), sizes=view.sizes(state), facecolor=view.colours(state))
        return [dots, axes.set_title(f"t = {run.times[frame]:.4g}", loc="left")]

    figure: Any = axes.figure
    return FuncAnimation(figure, show, frames=len(states), interval=60)


def histogram(
    net: Particles,
    limit: Particles | None = None,
    *,
    of: Callable[[Particles], ArrayLike] | None = None,
    bins: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """A histogram of one number for each particle, ‖w‖ by default, under the limit's density.

    `limit` is a state of `mean_field` or of `rf.reduced`, whose density is smoothed by half a bin.
    """
    clouds = [
        check.instance("net", net, Particles),
        *([] if limit is None else [check.instance("limit", limit, Particles)]),
    ]
    values = [
        np.linalg.norm(cloud.w, axis=1)
        if of is None
        else check.floats("what of gives", check.function("of", of)(cloud))
        for cloud in clouds
    ]
    if any(found.shape != (cloud.width,) for found, cloud in zip(values, clouds, strict=True)):
        raise ValueError("of must give one number for each particle")
    low, high = np.concatenate(values).min(), np.concatenate(values).max()
    margin = 0.05 * (abs(high) or 1) if high - low <= 1e-5 * abs(high) else 0
    edges = np.histogram_bin_edges([low - margin, high + margin], check.integer("bins", bins))
    ax, (blue, orange) = style.axes(ax), style.colours(2)
    heights = np.histogram(values[0], edges, weights=net.mass, density=True)[0]
    handles: list[Any] = [ax.stairs(heights, edges, fill=True, color=blue, alpha=0.45)]
    if limit is not None:
        blur = (edges[1] - edges[0]) / 2
        x = np.linspace(edges[0] - 3 * blur, edges[-1] + 3 * blur, 400)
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
