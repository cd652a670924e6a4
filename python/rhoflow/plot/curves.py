"""Runs against time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks as check
from ..run import Run
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def compare(
    runs: Mapping[str, Run[Any]],
    name: str | None = None,
    *,
    test: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Overlay one series of several runs, with its error shaded and its `test` version dashed.

    The series is the first by default, which for networks is the loss.
    An axis is logarithmic when the times were spaced that way, or the values span over a decade.
    """
    if not isinstance(runs, Mapping) or not runs:
        raise TypeError('runs must map names to runs, as in {"SGD": run}')
    first, test = (
        check.instance("each of runs", next(iter(runs.values())), Run),
        check.flag("test", test),
    )
    name = next(iter(first)) if name is None else check.instance("name", name, str)
    curves = [
        (f"{title}{suffix}", run.times, run[key].reshape(len(run.times), -1), colour, dashes)
        for (title, run), colour in zip(runs.items(), style.colours(len(runs)), strict=True)
        for key, suffix, dashes in ((name, "", "-"), (f"test_{name}", ", test", "--"))
        if (key in check.instance("each of runs", run, Run).series and test) or key == name
    ]
    ax = style.axes(ax)
    lines = [
        ax.plot(times, values, dashes, color=colour, linewidth=1.5, label=title)[0]
        for title, times, values, colour, dashes in curves
    ]
    for run, colour in zip(runs.values(), style.colours(len(runs)), strict=True):
        error = run.series.get(f"{name}_error")
        if error is not None and error.any():
            ax.fill_between(
                run.times, run[name] - error, run[name] + error, color=colour, alpha=0.25, lw=0
            )
    style.legend(ax, lines, [curve[0] for curve in curves])
    style.label(ax, "time", name)

    gaps = np.diff(curves[0][1][np.isfinite(curves[0][1])])
    if len(gaps) > 3 and gaps[-1] > 20 * gaps[1] and gaps[-1] > 2 * np.median(gaps):
        ax.set_xscale("log", nonpositive="mask")
    values = np.concatenate([curve[2].ravel() for curve in curves])
    if values.min() > 0 and values.max() > 10 * values.min():
        ax.set_yscale("log")
    return ax
