"""`rhoflow unmix`, which runs independent component analysis on a table or a sound."""

import io
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from .. import ica
from .._base.checks import Floats
from ..data.tables.channels import Recording, read_channels
from ..data.tables.spelling import Format, listing
from ..plot import style
from .options import format_options, out_option
from .output import Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN, _MOST_POINTS = 16, 20_000  # signals in a panel of the figure, and points of each
_HALF_HEIGHT = 0.48  # of a drawn signal; the signals lie 1 apart
_PEAK = 0.9  # of each source in a WAV file, where 1 is full scale


@click.command()
@click.argument(
    "source", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--channels",
    metavar="COLUMN",
    multiple=True,
    help="A column to use, by name or position. Repeat for each.",
)
@click.option(
    "--components", type=int, help="The number of sources; by default the channels' rank."
)
@format_options
@click.option("--seed", default=0)
@out_option
def unmix(
    source: Path,
    channels: tuple[str, ...],
    components: int | None,
    form: Format,
    seed: int,
    out: Path,
) -> None:
    """Separate the columns of a table, or the channels of a WAV file, into independent sources.

    Writes sources.csv or sources.wav, mixing.csv and figure.png into DIR. sources.csv has a row
    for each row of the table, which is empty if that row was dropped.
    """
    import pandas as pd
    from scipy.io import wavfile

    sound = source.suffix.lower() in (".wav", ".wave")
    sources_file = "sources.wav" if sound else "sources.csv"
    outputs = Outputs(out, sources_file, "mixing.csv", "figure.png", inputs=[source])
    if sound and channels:
        raise ValueError("--channels names the columns of a table, and this is a sound")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rate, recording = (
            _read_sound(source) if sound else (0, read_channels(source, channels, form))
        )
        X, names, kept, notes = recording
        for note in notes:
            click.echo(note)
        if X.shape[1] < 2:
            raise ValueError(f"{source} has one channel, and separating needs two or more")
        result = ica.unmix(X, components, seed=seed)
    for warning in caught:
        click.echo(str(warning.message))
    sources, labels = result(X), [f"source {k + 1}" for k in range(len(result.unmixing))]
    click.echo(f"Samples: {len(X):,}\nChannels: {listing(names)}\n{result!r}")
    if result.gaussian.sum() > 1:
        click.echo(
            "Too near to Gaussian to be told apart: "
            f"{listing(np.array(labels)[result.gaussian].tolist())}"
        )

    if sound:
        content = io.BytesIO()
        wavfile.write(content, rate, (_PEAK * sources / np.abs(sources).max(axis=0)).astype("f4"))
        outputs.write(sources_file, content.getvalue())
    else:
        by_row = pd.DataFrame(sources, np.flatnonzero(kept), labels)
        outputs.write_table(sources_file, by_row.reindex(range(len(kept))))
    mixing = pd.DataFrame(result.mixing, pd.Index(names, name="channel"), labels)
    outputs.write_table("mixing.csv", mixing.reset_index())
    outputs.write_figure(
        "figure.png", lambda: _figure({"Channels": (X, names), "Sources": (sources, labels)})
    )
    click.echo(f"Wrote {outputs}")
    if not result.converged:
        raise click.ClickException(
            f"the gradient stopped at {result.gradient:.1e}; try fewer --components"
        )


def _read_sound(path: Path) -> tuple[int, Recording]:
    """A WAV file's sampling rate, and its channels."""
    from scipy.io import wavfile

    try:
        rate, samples = wavfile.read(path)
    except OSError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is not a WAV file that can be read: {error}") from error
    X = np.column_stack([samples]).astype(float)
    names = [f"channel {k + 1}" for k in range(X.shape[1])]
    return rate, Recording(X, names, np.ones(len(X), bool), [])


def _figure(panels: dict[str, tuple[Floats, list[str]]]) -> "Figure":
    """Two panels of stacked signals. `panels` maps each title to the signals and their names."""
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 2, figsize=(12, 7), sharex=True, layout="constrained")
    for ax, (title, (signals, names)) in zip(axes, panels.items(), strict=True):
        stride = math.ceil(len(signals) / _MOST_POINTS)
        shown = signals[::stride, :_MOST_DRAWN] - signals[:, :_MOST_DRAWN].mean(axis=0)
        levels, sizes = -np.arange(shown.shape[1]), np.abs(shown).max(axis=0)
        ax.plot(
            np.arange(0, len(signals), stride),
            levels + _HALF_HEIGHT * shown / np.where(sizes > 0, sizes, 1),
            color=style.colours(1)[0],
            linewidth=0.5,
        )
        style.axes(ax).set_yticks(levels, names[:_MOST_DRAWN], parse_math=False)
        ax.set_xlabel("sample")
        ax.set_title(title, loc="left")
    return figure
