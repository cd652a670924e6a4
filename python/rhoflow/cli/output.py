"""What the commands print and write."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..run import Run
from ..runtime import build_info

if TYPE_CHECKING:
    from matplotlib.figure import Figure

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="out", metavar="DIR"
)


def announce_engine() -> None:
    info = build_info()
    click.echo(f"Engine: {info['simd']}, {info['threads']} threads" + " (OpenMP)" * info["openmp"])


def outputs(source: str | Path, folder: Path, *names: str) -> list[Path]:
    paths = [folder / name for name in names]
    if Path(source).resolve() in [path.resolve() for path in paths]:
        raise ValueError(f"{source} would be overwritten by the results; choose another --out")
    return paths


def write_curves(path: Path, runs: Mapping[str, Run[Any]]) -> None:
    import pandas as pd

    frames = pd.concat({name: run.to_frame() for name, run in runs.items()}, names=["method"])
    frames.reset_index("method").to_csv(path, index=False)


def write_figure(path: Path, draw: Callable[[], "Figure"]) -> None:
    import matplotlib as mpl

    mpl.use("agg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        draw().savefig(path, dpi=130)
