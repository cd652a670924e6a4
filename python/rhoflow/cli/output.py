"""Writes the commands' files without replacing anyone else's, and prints the engine's line."""

import hashlib
import io
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._base.threads import build_info

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MANIFEST = ".rhoflow-outputs"
# The start of text that a spreadsheet would take for a formula. A signed number is not one.
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!(inf|[\d.]+(e[-+]?\d+)?)$)")


def announce_engine() -> None:
    """Print the instruction set and the number of threads that the core will use."""
    info = build_info()
    openmp = " (OpenMP)" if info["openmp"] else ""
    click.echo(f"Engine: {info['simd']}, {info['threads']} threads{openmp}")


class Outputs:
    """The files that a command will write. It replaces only what rhoflow wrote and nobody changed.

    A hidden file in the folder, the manifest, lists the SHA-256 of each output. Lines are only ever
    added to it, so commands can share a folder.

    Args:
        folder: The folder that the files go into.
        names: The files' names. They are checked at once, so that a refusal comes before the work.
        inputs: The files that the command reads, none of which may be an output.
        continued: Whether other files show that the folder holds this command's earlier work. If
            the folder has no manifest yet, its outputs then count as rhoflow's.
    """

    def __init__(
        self, folder: Path, *names: str, inputs: Iterable[str | Path] = (), continued: bool = False
    ) -> None:
        self.folder, self.names = folder, names
        targets = [(folder / name).resolve() for name in names]
        for source in inputs:
            if Path(source).resolve() in targets:
                raise ValueError(
                    f"{source} would be overwritten by the results; choose another --out"
                )
        if continued and not (folder / _MANIFEST).exists():
            for path in filter(Path.is_file, targets):
                self._add_to_manifest(_digest(path))
        self._refuse_others(names)

    def __str__(self) -> str:
        *paths, last = (str(self.folder / name) for name in self.names)
        return f"{', '.join(paths)} and {last}" if paths else last

    def write(self, name: str, content: bytes) -> None:
        """Write one of the files, and add it to the manifest."""
        self._refuse_others([name])  # it may have appeared during the work
        self.folder.mkdir(parents=True, exist_ok=True)
        self._add_to_manifest(hashlib.sha256(content).hexdigest())
        (self.folder / name).write_bytes(content)

    def write_table(self, name: str, table: "DataFrame") -> None:
        """Write a table as CSV, in which a spreadsheet will take no text for a formula."""
        safe = table.rename(columns=_as_text)
        for at, (_, column) in enumerate(table.items()):
            if column.dtype.kind == "O":
                safe.isetitem(at, column.astype(object).map(_as_text).array)
        self.write(name, safe.to_csv(index=False).encode())

    def write_figure(self, name: str, draw: Callable[[], "Figure"]) -> None:
        """Write the figure that `draw` makes, in the format of the name's suffix, or as PNG."""
        import matplotlib as mpl
        from matplotlib import pyplot

        mpl.use("agg")
        content = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = draw()
            figure.savefig(content, dpi=130, format=Path(name).suffix[1:] or "png")
            pyplot.close(figure)
        self.write(name, content.getvalue())

    def _add_to_manifest(self, digest: str) -> None:
        with (self.folder / _MANIFEST).open("a") as manifest:
            manifest.write(f"{digest}\n")

    def _refuse_others(self, names: Iterable[str]) -> None:
        """Raise if one of these files exists, and the manifest does not list its contents."""
        manifest = self.folder / _MANIFEST
        ours = manifest.read_text().split() if manifest.exists() else []
        others = [
            str(path)
            for path in (self.folder / name for name in names)
            if path.exists() and not (path.is_file() and _digest(path) in ours)
        ]
        if others:
            raise ValueError(
                f"the results would replace {', '.join(others)}, which rhoflow has no record of "
                "writing as it now is; move or delete that, or choose another --out"
            )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_text(cell: object) -> object:
    """The cell, with an apostrophe before any text that looks like a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
