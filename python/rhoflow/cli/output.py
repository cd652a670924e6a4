"""What the commands print and write."""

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

_RECORD = ".rhoflow-outputs"
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!(inf|[\d.]+(e[-+]?\d+)?)$)")


def announce_engine() -> None:
    info = build_info()
    click.echo(f"Engine: {info['simd']}, {info['threads']} threads" + " (OpenMP)" * info["openmp"])


class Outputs:
    """The files that a command will write. It replaces only what rhoflow wrote and nobody changed.

    A hidden file in the folder lists the SHA-256 of each output. Lines are only ever added to it,
    so commands can share a folder.

    Args:
        folder: Where they go.
        names: They are checked at once, so that a refusal comes before the work.
        inputs: Files that the command reads.
        continued: Whether other files show that the folder holds this command's earlier work. If
            the folder has no list yet, its outputs then count as rhoflow's.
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
        if continued and not (folder / _RECORD).exists():
            for path in filter(Path.is_file, targets):
                self._record(_digest(path))
        self._refuse_others(names)

    def __str__(self) -> str:
        *paths, last = (str(self.folder / name) for name in self.names)
        return f"{', '.join(paths)} and {last}" if paths else last

    def write(self, name: str, content: bytes) -> None:
        self._refuse_others([name])  # it may have appeared during the work
        self.folder.mkdir(parents=True, exist_ok=True)
        self._record(hashlib.sha256(content).hexdigest())
        (self.folder / name).write_bytes(content)

    def write_table(self, name: str, table: "DataFrame") -> None:
        """As CSV, in which a spreadsheet will take no text for a formula."""
        safe = table.rename(columns=_as_text)
        for at, (_, column) in enumerate(table.items()):
            if column.dtype.kind == "O":
                safe.isetitem(at, column.astype(object).map(_as_text).array)
        self.write(name, safe.to_csv(index=False).encode())

    def write_figure(self, name: str, draw: Callable[[], "Figure"]) -> None:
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

    def _record(self, digest: str) -> None:
        with (self.folder / _RECORD).open("a") as record:
            record.write(f"{digest}\n")

    def _refuse_others(self, names: Iterable[str]) -> None:
        record = self.folder / _RECORD
        ours = record.read_text().split() if record.exists() else []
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
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
