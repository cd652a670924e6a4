"""What the figures share. Matplotlib is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _checks as check

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def label(ax: "Axes", x: str, y: str) -> None:
    """Names come from users, so a $ in them is not mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str]) -> None:
    # The texts are set afterwards, since Matplotlib hides a label that begins with _.
    box = ax.legend(handles, ["-"] * len(names), framealpha=0.8, edgecolor="none", fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
