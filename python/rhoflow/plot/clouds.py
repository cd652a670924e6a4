"""Figures of a network's particles: where they are, and how they move."""

from typing import TYPE_CHECKING, Any

import numpy as np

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
    """Maps particles to dots. All states share the plane and the scale of the state `like`."""

    def __init__(self, like: Particles) -> None:
        self.largest_a = np.abs(like.a).max() or 1
        dim = like.w.shape[1]
        prefix = "reduced coordinate " if isinstance(like, Reduced) else "w"
        self.plane = principal_plane(like.w[:MOST_POINTS]) if dim > 2 else None
        if dim == 1:
            self.names = f"{prefix}1", "a" if like.b is None else "b"
        elif dim == 2:
            self.names = f"{prefix}1", f"{prefix}2"
        else:
            self.names = "w, principal axis 1", "w, principal axis 2"

    def points(self, net: Particles) -> Floats:
        """Return each dot's place, (n, 2). With one input, w is drawn against b, or else a."""
        w = net.w[:MOST_POINTS]
        if w.shape[1] == 1:
            return np.column_stack([w, net.theta[:MOST_POINTS, 0 if net.b is None else -1]])
        return w if self.plane is None else w @ self.plane.T

    def colours(self, net: Particles) -> Any:
        """Return each dot's colour, by the sign of a, or by the output whose a is largest."""
        a = net.a_matrix[:MOST_POINTS]
        groups = a.argmax(axis=1) if a.shape[1] > 1 else (a[:, 0] > 0).astype(int)
        return style.colours(max(a.shape[1], 2))[groups]

    def sizes(self, net: Particles) -> Floats:
        """Return each dot's area, which grows with mass × |a| up to a cap."""
        weight = np.abs(net.a_matrix).max(axis=1) * net.mass / net.mass.mean()
        return np.asarray(1 + 14 * np.minimum(weight[:MOST_POINTS] / self.largest_a, 10))

    def draw(self, net: Particles, ax: "Axes") -> Any:
        """Draw the dots and label the axes. Return Matplotlib's collection of the dots."""
        x, y = self.points(net).T
        style.label(ax, *self.names)
        return ax.scatter(x, y, s=self.sizes(net), c=self.colours(net), alpha=0.6, lw=0, zorder=3)


def particles(net: Particles, *, like: Particles | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the weights w of the first 4,000 particles as dots.

    A dot's size shows mass × |a|. Its colour shows the sign of a or, with several outputs, which of
    them has the largest a. With more than two inputs, w is projected on its two principal axes.

    Args:
        net: A network, or a state of reduced equations.
        like: Another one, whose plane and scale of dots are used, so that several figures can be
            compared.
        ax: The axes to draw on.
    """
    check.instance("net", net, Particles)
    if like is not None and check.instance("like", like, Particles).w.shape[1] != net.w.shape[1]:
        raise ValueError(f"like must have the network's dim={net.dim}, not {like.dim}")
    view = _View(net if like is None else like)
    ax = style.axes(ax)
    view.draw(net, ax)
    return ax


def paths(run: Run[Particles], *, count: int = 200, ax: "Axes | None" = None) -> "Axes":
    """Draw the paths of the first `count` particles, ending in dots. The run needs `keep=True`."""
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
    """Return an animation of the particles, with a frame for each record.

    The run needs `keep=True`. Show the result with `.to_jshtml()`, or write it with `.save(path)`.
    """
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
