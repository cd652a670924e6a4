"""Runs against time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from ..runs.run import Run, checked_runs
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

    The series is by default the first that all have, which for networks is the loss.
    An axis is logarithmic when the times were spaced that way, or the values span over a decade.
    """
    first, *others = checked_runs(runs).values()
    shared = [key for key in first if all(key in run.series for run in others)]
    name = [*shared, *first][0] if name is None else check.instance("name", name, str)
    test = check.flag("test", test)
    curves = [
        (f"{title}{suffix}", run.times, run[key].reshape(len(run.times), -1), colour, dashes)
        for (title, run), colour in zip(runs.items(), style.colours(len(runs)), strict=True)
        for key, suffix, dashes in ((name, "", "-"), (f"test_{name}", ", test", "--"))
        if (key in run.series and test) or key == name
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

    _choose_scales(ax, curves[0][1], [curve[2] for curve in curves])
    return ax


def overlay(
    run: Run[Any],
    limit: Run[Any],
    name: str | None = None,
    *,
    label: str | None = None,
    names: tuple[str, str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One series of a run as dots, on that of its limit as a line, in the axes' next colour.

    The legend has `label` for the pair, or else `names` for the two; by default their methods.
    """
    first = next(iter(check.instance("run", run, Run)))
    name = first if name is None else check.instance("name", name, str)
    dots, line = run[name], check.instance("limit", limit, Run)[name]
    if names is not None and len(check.instance("names", names, tuple)) != 2:
        raise ValueError(f"names must be two, for the run and the limit, not {names!r}")
    titles = (names or (run.method, limit.method)) if label is None else ("_", str(label))
    ax = style.axes(ax)
    drawn = ax.plot(limit.times, line.reshape(len(line), -1), linewidth=1.5, label=titles[1])
    colour = drawn[0].get_color()
    ax.plot(
        run.times, dots.reshape(len(dots), -1), "o", markersize=3.5, color=colour, label=titles[0]
    )
    style.legend(ax, *ax.get_legend_handles_labels())
    style.label(ax, "time", name)
    _choose_scales(ax, limit.times, [dots, line])
    return ax


def _choose_scales(ax: "Axes", times: Floats, series: list[Floats]) -> None:
    gaps = np.diff(times[np.isfinite(times)])
    if len(gaps) > 3 and gaps[-1] > 20 * gaps[1] and gaps[-1] > 2 * np.median(gaps):
        ax.set_xscale("log", nonpositive="mask")
    values = np.concatenate([part.ravel() for part in series])
    if values.min() > 0 and values.max() > 10 * values.min():
        ax.set_yscale("log")
