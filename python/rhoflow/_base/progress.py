"""A progress bar that appears only once work has turned out to be long."""

import sys
import time
from typing import Any

from . import checks as check

_DELAY = 1.0  # the seconds of work after which a bar appears by default


class Progress:
    """A progress bar on standard error.

    Args:
        label: The text in front of the bar.
        shown: The user's `progress` argument. True shows the bar at once, and False never does.
            None shows it after a delay, and only in a terminal or a notebook.
    """

    def __init__(self, label: str, shown: bool | None) -> None:
        self.label, self.bar = label, None
        self.shown = None if shown is None else check.flag("progress", shown)
        self.due = time.perf_counter() + (0 if shown else _DELAY)

    def update(self, fraction: float) -> None:
        """Report the share of the work that is done, from 0 to 1."""
        if self.bar is None and self.shown is not False and time.perf_counter() >= self.due:
            self.shown = self.shown or "ipykernel" in sys.modules or _is_terminal(sys.stderr)
            self.bar = self._open(fraction) if self.shown else None
        if self.bar is not None:
            self.bar.update(fraction - self.bar.n)

    def close(self) -> None:
        """Remove the bar, if it was ever shown."""
        if self.bar is not None:
            self.bar.close()

    def _open(self, fraction: float) -> Any:
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        return tqdm(desc=self.label, total=1.0, initial=fraction, bar_format=layout, leave=False)


def _is_terminal(stream: Any) -> bool:
    return stream is not None and stream.isatty()
