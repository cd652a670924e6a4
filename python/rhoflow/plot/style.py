"""The colours, axes, labels and legends that figures share. Matplotlib is imported on first use."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._base import checks as check

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#000000")
_MOST_IN_A_ROW = 4  # panels


def colours(count: int) -> Any:
    """Return this many distinct colours, as an array (count, 4) of RGBA values."""
    from matplotlib import colormaps, colors

    if count <= len(_COLOURS):
        return colors.to_rgba_array(_COLOURS[:count])
    return colormaps["turbo"].resampled(count)(range(count))


def axes(ax: "Axes | None") -> "Axes":
    """Return these axes, or those of a new figure, with no frame at the top or on the right."""
    from matplotlib import pyplot
    from matplotlib.axes import Axes

    ax = pyplot.subplots(layout="constrained")[1] if ax is None else check.instance("ax", ax, Axes)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(*titles: str) -> tuple["Figure", list["Axes"]]:
    """Return a new figure and its axes: a panel for each title, up to four in a row.

    Lines on them take rhoflow's colours in turn.
    """
    from matplotlib import pyplot

    count = check.integer("the number of titles", len(titles))
    rows = math.ceil(count / _MOST_IN_A_ROW)
    columns = math.ceil(count / rows)
    figure = pyplot.figure(figsize=(4.2 * columns + 0.6, 3.7 * rows), layout="constrained")
    made = [axes(figure.add_subplot(rows, columns, k + 1)) for k in range(count)]
    for ax, title in zip(made, titles, strict=True):
        ax.set_prop_cycle(color=_COLOURS)
        ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
    return figure, made


def label(ax: "Axes", x: str, y: str) -> None:
    """Name the two axes. The names come from users, so a $ in them is not read as mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str]) -> None:
    """Add a legend that shows each name exactly as it is written."""
    # The texts are set afterwards, since Matplotlib hides a label that begins with _.
    box = ax.legend(handles, ["-"] * len(names), framealpha=0.8, edgecolor="none", fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
