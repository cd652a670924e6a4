"""One figure that sums up a training run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._base import checks as check
from ..data.dataset import Dataset
from ..models.network import Network
from ..runs.run import Run
from .clouds import particles
from .curves import compare
from .networks import decision_regions, fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def summary(start: Network, runs: Mapping[str, Run[Network]], data: Dataset) -> "Figure":
    """Return a figure of four panels: the losses, the fit, and the particles before and after.

    Args:
        start: The network before training.
        runs: The runs, each under its name. All their losses are drawn, and the other panels show
            the last run.
        data: The data over which the fit is drawn.
    """
    from matplotlib import pyplot

    check.instance("data", data, Dataset)
    figure, ((curves, regions), (before, after)) = pyplot.subplots(
        2, 2, figsize=(10, 8), layout="constrained"
    )
    compare(runs, ax=curves).set_title("Loss", loc="left")
    name, run = list(runs.items())[-1]
    predictions(name, run, data, regions)
    before.sharex(after)
    before.sharey(after)
    for net, ax, t in ((start, before, 0), (run.final, after, run.stats["time"])):
        particles(net, like=run.final, ax=ax).set_title(f"Particles at t = {t:g}", loc="left")
    return figure


def predictions(name: str, run: Run[Any], data: Dataset, ax: "Axes") -> None:
    """Draw the run's final model: decision regions if the data allow them, and else its fit."""
    regions = data.classes is not None and data.dim > 1
    draw, title = (decision_regions, "Decision regions") if regions else (fit, "Fit")
    draw(run.final, data, ax=ax).set_title(f"{title}: {name}", loc="left", parse_math=False)
