"""The commands that work on saved runs: `rhoflow resume` and `rhoflow plot`."""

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
    # An end that is not called t is a count, such as of iterations, and must be an integer.
    is_count = run.origin.end_name != "t"
    end = int(t) if t is not None and is_count and t.is_integer() else t
    click.echo(f"Wrote {run.resume(end, checkpoint=file)!r}")


@click.command()
@click.argument("files", metavar="FILE...", type=_FILE, nargs=-1, required=True)
@click.option(
    "--series",
    metavar="NAME",
    multiple=True,
    help="A series to draw. Repeat for each; the first by default.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The figure's file; by default the first FILE, as .png.",
)
def plot(files: tuple[Path, ...], series: tuple[str, ...], out: Path | None) -> None:
    """Draw the curves of saved runs."""
    runs = {
        f"{run.method} ({file})" if len(files) > 1 else run.method: run
        for file, run in zip(files, map(load, files), strict=True)
    }
    figure = files[0].with_suffix(".png") if out is None else out
    outputs = Outputs(figure.parent, figure.name, inputs=files)
    first_run = next(iter(runs.values()))
    wanted = set(series) if series else {next(iter(first_run.series))}
    for file, run in zip(files, runs.values(), strict=False):
        if not len(run.times):
            raise ValueError(f"{file} has no records yet")
        if missing := wanted - set(run):
            raise ValueError(f"{file} has no series {min(missing)!r}, only {', '.join(run)}")
    outputs.write_figure(figure.name, lambda: _figure(runs, series))
    click.echo(f"Wrote {figure}")


def _figure(runs: dict[str, Run[Any]], series: tuple[str, ...]) -> "Figure":
    """A panel for each of these series, or for the first series if none is named."""
    from matplotlib import pyplot

    from ..plot import compare

    names = series or (None,)
    figure, axes = pyplot.subplots(
        1, len(names), figsize=(5.5 * len(names), 4), squeeze=False, layout="constrained"
    )
    for ax, name in zip(axes[0], names, strict=True):
        compare(runs, name, ax=ax)
    return figure
