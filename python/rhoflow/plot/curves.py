"""Figures of runs' series against time."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Floats
from ..runs.run import Run, checked_runs
from ..runs.scores import named_tests
from . import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEST_DASHES = ("--", ":", "-.")  # for the test sets of one run, in turn


class _Curve(NamedTuple):
    title: str
    times: Floats
    values: Floats
    colour: Any
    dashes: str

    def draw(self, ax: "Axes") -> Any:
        """Draw a line for each entry of the series, and return the first for the legend."""
        columns = self.values.reshape(len(self.times), -1)
        return ax.plot(
            self.times, columns, self.dashes, color=self.colour, linewidth=1.5, label=self.title
        )[0]


def compare(
    runs: Mapping[str, Run[Any]],
    name: str | None = None,
    *,
    test: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one series of several runs against time, with its error shaded where a run has one.

    The time axis is logarithmic if the records were spaced that way. The other is logarithmic if
    the values are positive and span more than a decade.

    Args:
        runs: The runs, each under its name for the legend.
        name: The series. By default it is the first that all have, which for networks is the loss.
        test: Whether to add the same series on each test set as a broken line, where a run has it.
        ax: The axes to draw on.
    """
    first, *others = checked_runs(runs).values()
    shared = [key for key in first if all(key in run.series for run in others)]
    name = [*shared, *first][0] if name is None else check.instance("name", name, str)
    test = check.flag("test", test)
    curves = []
    for (title, run), colour in zip(runs.items(), style.colours(len(runs)), strict=True):
        curves.append(_Curve(f"{title}", run.times, run[name], colour, "-"))
        tests = named_tests(run.origin.arguments.get("test")) if test else {}
        for test_name, dashes in zip(tests, cycle(_TEST_DASHES)):
            if (values := run.series.get(f"{test_name}_{name}")) is not None:
                curves.append(_Curve(f"{title}, {test_name}", run.times, values, colour, dashes))
    ax = style.axes(ax)
    lines = [curve.draw(ax) for curve in curves]
    for run, colour in zip(runs.values(), style.colours(len(runs)), strict=True):
        error = run.series.get(f"{name}_error")
        if error is not None and error.any():
            ax.fill_between(
                run.times, run[name] - error, run[name] + error, color=colour, alpha=0.25, lw=0
            )
    style.legend(ax, lines, [curve.title for curve in curves])
    style.label(ax, "time", name)

    _choose_scales(ax, curves[0].times, [curve.values for curve in curves])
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
    """Draw one series of a run as dots, over that of its limit as a line, in the next colour.

    Args:
        run: The run, such as one of `sgd`.
        limit: The run that it should approach, such as one of `mean_field`.
        name: The series. By default it is the run's first.
        label: A single entry in the legend for the pair.
        names: Without `label`, an entry for each of the two. By default they are the runs' methods.
        ax: The axes to draw on.
    """
    first = next(iter(check.instance("run", run, Run)))
    name = first if name is None else check.instance("name", name, str)
    dots, line = run[name], check.instance("limit", limit, Run)[name]
    if names is not None and len(check.instance("names", names, tuple)) != 2:
        raise ValueError(f"names must be two, for the run and the limit, not {names!r}")
    # Matplotlib leaves the label "_" out of the legend.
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
    """Make an axis logarithmic if the times spread out fast, or the values span over a decade."""
    gaps = np.diff(times[np.isfinite(times)])
    if len(gaps) > 3 and gaps[-1] > 20 * gaps[1] and gaps[-1] > 2 * np.median(gaps):
        ax.set_xscale("log", nonpositive="mask")
    values = np.concatenate([part.ravel() for part in series])
    if values.min() > 0 and values.max() > 10 * values.min():
        ax.set_yscale("log")
