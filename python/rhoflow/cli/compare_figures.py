"""The figures of `rhoflow compare`: one for a single scale α, and one for several."""

from typing import TYPE_CHECKING, Any

from .. import plot
from ..data.dataset import Dataset
from ..plot import style
from ..plot.overview import predictions
from ..runs.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def _panels(runs: dict[str, Run[Any]]) -> tuple["Figure", Any]:
    """A figure with the training and test losses above, and its two empty axes below."""
    from matplotlib import pyplot

    figure, (above, below) = pyplot.subplots(2, 2, figsize=(10, 8), layout="constrained")
    for ax, name, title in zip(above, ("loss", "test_loss"), ("Training", "Test"), strict=True):
        plot.compare(runs, name, test=False, ax=ax).set_title(f"{title} loss", loc="left")
    if above[0].get_yscale() != above[1].get_yscale():
        for ax in above:
            ax.set_yscale("log")
    return figure, below


def one_scale_figure(runs: dict[str, Run[Any]], data: Dataset) -> "Figure":
    """The losses of all runs, above the predictions of the mean-field flow and the kernel limit."""
    figure, below = _panels(runs)
    for ax, name in zip(below, ("mean field", "kernel limit"), strict=True):
        predictions(name, runs[name], data, ax)
    return figure


def many_scales_figure(runs: dict[str, Run[Any]], table: "DataFrame") -> "Figure":
    """The losses of the flows, above the final test loss and the distance from the limit by α.

    `table` is the command's table of results.
    """
    figure, (losses, distances) = _panels(
        {name: run for name, run in runs.items() if "SGD" not in name}
    )
    flow, sgd = (table[table.method == method] for method in ("mean field", "SGD"))
    for ax, title in ((losses, "Final test loss"), (distances, "Approach to the kernel limit")):
        style.axes(ax).set(xscale="log", xlabel="α")
        ax.set_title(title, loc="left")
    losses.plot(flow.alpha, flow.test_loss, "o-", color="k", label="mean field")
    losses.plot(sgd.alpha, sgd.test_loss, "x", color="0.4", label="SGD")
    losses.axhline(table.test_loss.iloc[-1], color="0.4", linestyle=":", label="kernel limit")
    distances.loglog(
        flow.alpha, flow.from_limit, "o-", color="k", label="distance of test predictions"
    )
    distances.loglog(
        flow.alpha, flow.kernel_drift, "s--", color="0.4", label="relative drift of the kernel"
    )
    for ax in (losses, distances):
        style.legend(ax, *ax.get_legend_handles_labels())
    return figure
