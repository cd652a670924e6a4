"""What the figures share. Matplotlib is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._base import checks as check

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#000000")


def colours(count: int) -> Any:
    """RGBA rows."""
    from matplotlib import colormaps, colors

    if count <= len(_COLOURS):
        return colors.to_rgba_array(_COLOURS[:count])
    return colormaps["turbo"].resampled(count)(range(count))


def axes(ax: "Axes | None") -> "Axes":
    from matplotlib import pyplot
    from matplotlib.axes import Axes

    ax = pyplot.subplots(layout="constrained")[1] if ax is None else check.instance("ax", ax, Axes)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(*titles: str) -> tuple["Figure", list["Axes"]]:
    """A figure with a panel for each title, up to four in a row, in rhoflow's colours."""
    from matplotlib import pyplot

    count = check.integer("the number of titles", len(titles))
    rows = -(-count // 4)
    columns = -(-count // rows)
    figure = pyplot.figure(figsize=(4.2 * columns + 0.6, 3.7 * rows), layout="constrained")
    made = [axes(figure.add_subplot(rows, columns, k + 1)) for k in range(count)]
    for ax, title in zip(made, titles, strict=True):
        ax.set_prop_cycle(color=_COLOURS)
        ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
    return figure, made


def label(ax: "Axes", x: str, y: str) -> None:
    """Names come from users, so a $ in them is not mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str]) -> None:
    # The texts are set afterwards, since Matplotlib hides a label that begins with _.
    box = ax.legend(handles, ["-"] * len(names), framealpha=0.8, edgecolor="none", fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
