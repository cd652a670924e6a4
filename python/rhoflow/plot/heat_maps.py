"""A figure of a sweep's results over two of its settings."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .._base import checks as check
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_MOST_TICKS = 10  # on each axis


def heat_map(table: "DataFrame", x: str, y: str, value: str, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the median of the column `value` over a table's rows at each pair of settings.

    The rows at one pair may be those of several seeds. If they are a run's records, only the last
    time counts. The colours are logarithmic if the values span over a decade.

    Args:
        table: A sweep's results.
        x: The column with the setting for the horizontal axis.
        y: The column with the setting for the vertical axis.
        value: The column of numbers that gives the colour.
        ax: The axes to draw on.
    """
    import pandas as pd

    columns = list(map(str, check.instance("table", table, pd.DataFrame).columns))
    named = [check.one_of(k, v, columns) for k, v in {"x": x, "y": y, "value": value}.items()]
    if len(set(named)) < 3 or not pd.api.types.is_numeric_dtype(table[value]):
        raise ValueError(f"x, y and value must be three columns, the last of numbers, not {named}")
    if "time" in table and "time" not in named:
        table = table[table["time"] == table.groupby([x, y])["time"].transform("max")]
    cells = table.pivot_table(value, y, x, "median", dropna=False)
    values, ax = cells.to_numpy(float, na_value=np.nan), style.axes(ax)
    spans_a_decade = 0 < 10 * np.nanmin(values) < np.nanmax(values)
    image = ax.imshow(
        values, origin="lower", aspect="auto", norm="log" if spans_a_decade else "linear"
    )
    ax.figure.colorbar(image, ax=ax).set_label(value, parse_math=False)
    for axis, settings in ((ax.xaxis, cells.columns), (ax.yaxis, cells.index)):
        texts = [f"{each:.3g}" if isinstance(each, float) else str(each) for each in settings]
        every = math.ceil(len(texts) / _MOST_TICKS)
        axis.set_ticks(range(0, len(texts), every), texts[::every], parse_math=False)
    style.label(ax, x, y)
    return ax
