"""What the commands print and write."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..runtime import build_info

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def announce_engine() -> None:
    info = build_info()
    click.echo(f"Engine: {info['simd']}, {info['threads']} threads" + " (OpenMP)" * info["openmp"])


def outputs(source: str | Path, folder: Path, *names: str) -> list[Path]:
    paths = [folder / name for name in names]
    if Path(source).resolve() in [path.resolve() for path in paths]:
        raise ValueError(f"{source} would be overwritten by the results; choose another --out")
    return paths


def write_figure(path: Path, draw: Callable[[], "Figure"]) -> None:
    import matplotlib as mpl
    from matplotlib import pyplot

    mpl.use("agg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        figure.savefig(path, dpi=130)
        pyplot.close(figure)
