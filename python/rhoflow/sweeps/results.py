"""Turns what a sweep's function returns into columns, and all points' columns into one table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runs.run import Run
from ..runs.saving.codec import plain

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = dict[str, Any]  # one point's results by name, as arrays or lists of one length


def columns_of(result: Any, point: Mapping[str, Any]) -> Columns:
    """What the function returned at this point, as checked columns of one length.

    A bare number or list gets the name "value", and a number is repeated down its column. A result
    that only repeats one of the point's settings is dropped.
    """
    if isinstance(result, Run):
        result = result.to_frame()
    if hasattr(result, "reset_index"):  # a DataFrame or a Series
        unnamed = result.index.names == [None]
        result = result.reset_index(drop=unnamed) if result.ndim == 2 else result
        result = {name: np.asarray(values) for name, values in result.items()}
    given = result if isinstance(result, Mapping) else {"value": result}
    columns = {str(name): np.asarray(values) for name, values in given.items()}
    lengths = {len(values) for values in columns.values() if values.ndim}
    if len(lengths) > 1 or any(values.ndim > 1 for values in columns.values()):
        shapes = {name: values.shape for name, values in columns.items()}
        raise ValueError(f"results must be numbers, or lists of one length, not of shapes {shapes}")
    count = lengths.pop() if lengths else 1
    for name, values in columns.items():
        if values.dtype.hasobject and not all(
            isinstance(plain(v), (str, int, float, type(None))) for v in values.flat
        ):
            raise TypeError(f"the result {name!r} must hold numbers or text")
        if name == "error" or (name in point and (values != point[name]).any()):
            raise ValueError(f"the result {name!r} has the name of another column; rename it")
    return {name: np.resize(values, count) for name, values in columns.items() if name not in point}


def table_of(
    points: list[dict[str, Any]], results: list[Columns | None], failures: dict[int, str]
) -> "DataFrame":
    """The sweep's table, in which a point's settings are repeated in each of its rows.

    Args:
        points: The settings of each point.
        results: The columns of each point, or None if it failed.
        failures: The text of each error, by the number of its point.
    """
    import pandas as pd

    parts = [pd.DataFrame(result) if result else pd.DataFrame(index=[0]) for result in results]
    if len({tuple(part) for part in parts}) > 1:  # a gap must not turn whole numbers into floats
        parts = [part.astype(dict.fromkeys(part.select_dtypes("int64"), "Int64")) for part in parts]
    owners = np.repeat(np.arange(len(points)), [len(part) for part in parts])
    settings = pd.DataFrame(points).iloc[owners].reset_index(drop=True)
    table = pd.concat([settings, pd.concat(parts, ignore_index=True)], axis=1)
    return table.assign(error=pd.Series(owners).map(failures)) if failures else table
