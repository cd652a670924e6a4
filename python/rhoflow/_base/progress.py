"""A progress bar that appears only once work has turned out to be long."""

import sys
import time
from typing import Any

from . import checks as check

_DELAY = 1.0  # seconds


class Progress:
    """Shown always, never, or with None after a delay, in a terminal or a notebook."""

    def __init__(self, label: str, shown: bool | None) -> None:
        self.label, self.bar = label, None
        self.shown = shown if shown is None else check.flag("progress", shown)
        self.due = time.perf_counter() + (0 if shown else _DELAY)

    def update(self, fraction: float) -> None:
        if self.bar is None and self.shown is not False and time.perf_counter() >= self.due:
            self.shown = self.shown or "ipykernel" in sys.modules or _is_terminal(sys.stderr)
            self.bar = self._open(fraction) if self.shown else None
        if self.bar is not None:
            self.bar.update(fraction - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def _open(self, fraction: float) -> Any:
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        return tqdm(desc=self.label, total=1.0, initial=fraction, bar_format=layout, leave=False)


def _is_terminal(stream: Any) -> bool:
    return stream is not None and stream.isatty()
