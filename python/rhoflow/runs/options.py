"""The options that every dynamic takes: what to record, when to stop, and where to save."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from .._base import checks as check
from .saving.archive import PathLike

State = TypeVar("State")
Observers: TypeAlias = Mapping[str, Callable[[State], Any]]

DEFAULT_RECORDS = 101


@dataclass
class RunOptions(Generic[State]):
    """The options that all dynamics share. None of them changes the path that a dynamic follows.

    Attributes:
        record: A count of records, both ends included, or their times.
        observe: {name: function of the state}, each giving a number or an array at each record.
        until: A function of the state. The run ends at the first record where it is true.
        keep: Whether to store the state at each record.
        progress: Whether to show a bar. With None, one appears on long work.
        checkpoint: A file to save to as the run goes, and to go on from if it exists.
    """

    record: int | ArrayLike
    observe: Observers[State] | None
    until: Callable[[State], Any] | None
    keep: bool
    progress: bool | None
    checkpoint: PathLike | None

    def __post_init__(self) -> None:
        observe = self.observe
        if observe is not None and not (
            isinstance(observe, Mapping) and all(map(callable, observe.values()))
        ):
            raise TypeError(f"observe must map names to functions of the state, not be {observe!r}")
        if self.until is not None:
            check.function("until", self.until)
        self.keep = check.flag("keep", self.keep)
