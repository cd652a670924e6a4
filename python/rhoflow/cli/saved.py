"""`rhoflow resume` and `rhoflow plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..runs.run import Run, load
from .output import Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--time", "t", type=float, help="A later end time; by default the run's own.")
def resume(file: Path, t: float | None) -> None:
    """Go on with a saved run or a checkpoint, saving back into FILE.

    A run that holds Python functions needs them again, so resume that from Python.
    """
    run = load(file)
    click.echo(f"Read {run!r}")
    counted = t is not None and t.is_integer() and run.origin.end_name != "t"
    click.echo(f"Wrote {run.resume(int(t) if t and counted else t, checkpoint=file)!r}")


@click.command()
@click.argument("files", metavar="FILE...", type=_FILE, nargs=-1, required=True)
@click.option(
    "--series", metavar="NAME", multiple=True, help="Repeat for each; the first by default."
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default the first FILE, as .png.",
)
def plot(files: tuple[Path, ...], series: tuple[str, ...], out: Path | None) -> None:
    """Draw the curves of saved runs."""
    runs = {
        f"{run.method} ({file})" if len(files) > 1 else run.method: run
        for file, run in zip(files, map(load, files), strict=True)
    }
    figure = out or files[0].with_suffix(".png")
    outputs = Outputs(figure.parent, figure.name, inputs=files)
    for file, run in zip(files, runs.values(), strict=False):
        if not len(run.times):
            raise ValueError(f"{file} has no records yet")
        for name in set(series or [next(iter(next(iter(runs.values()))))]) - set(run):
            raise ValueError(f"{file} has no series {name!r}, only {', '.join(run)}")
    outputs.write_figure(figure.name, lambda: _figure(runs, series))
    click.echo(f"Wrote {figure}")


def _figure(runs: dict[str, Run[Any]], series: tuple[str, ...]) -> "Figure":
    from matplotlib import pyplot

    from ..plot import compare

    names = series or (None,)
    figure, axes = pyplot.subplots(
        1, len(names), figsize=(5.5 * len(names), 4), squeeze=False, layout="constrained"
    )
    for ax, name in zip(axes[0], names, strict=True):
        compare(runs, name, ax=ax)
    return figure
