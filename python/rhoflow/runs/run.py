"""`Run`, the result of every dynamic, with its loading and the errors that carry one."""

import math
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Floats
from .._base.hook import Hook
from .._base.stored import stored_as
from .._base.stored.migrations import migrated
from .._base.stored.registry import STORED_NAME, revive
from .dynamic import dynamic_named
from .saving import archive
from .saving.archive import PathLike
from .saving.origin import JOINED, Origin, trusted_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

State = TypeVar("State")

# `plot` lies in a higher layer, so it puts its `compare` here for `Run.plot` to call.
PLOT_RUNS: Hook[Callable[..., "Axes"]] = Hook()


@stored_as("Run")
@dataclass(frozen=True, repr=False, eq=False)
class Run(Generic[State]):
    """The result of a dynamic: its records, its final state, and what it needs to go on.

    `run[name]` is a series: an array with one entry for each of `times`. Iterating over a run gives
    the names of its series.

    Attributes:
        method: The dynamic's name.
        times: The times at which the records were taken.
        series: The arrays by name: "loss", and where they apply "accuracy", "test_loss",
            "test_accuracy" and whatever was observed.
        final: The state at the end, which is at time `stats["time"]`.
        states: The state at each record if the dynamic was given `keep=True`, and otherwise empty.
        stats: Facts about the work: "steps", "evaluations" (of the velocity), "seconds", "time",
            and the dynamic's own entries, such as SGD's "step" and "seed".
        origin: The call that made the run. `origin.arguments` holds its settings.
    """

    method: str
    times: Floats
    series: dict[str, NDArray[Any]]
    final: State
    states: list[State]
    stats: dict[str, Any]
    origin: Origin

    @property
    def loss(self) -> Floats:
        """The first series: the training loss L without any penalty, or a diffusion's energy."""
        return next(iter(self.series.values()))

    @property
    def seed(self) -> int | None:
        """The seed that repeats this run, if it used one."""
        return self.stats.get("seed")

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.series:
            raise KeyError(f"{name!r} was not recorded; this run has {', '.join(self.series)}")
        return self.series[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.series)

    def keys(self) -> KeysView[str]:
        """The names of the series."""
        return self.series.keys()

    def predict(self, X: ArrayLike) -> Floats:
        """The final model's predictions for the inputs X, which has one sample in each row."""
        if not callable(self.final):
            kind = type(self.final).__name__
            raise TypeError(f"the state of this run is of type {kind}, which cannot predict")
        return np.asarray(self.final(X))

    def to_frame(self) -> "DataFrame":
        """The records as a pandas table, with a row for each record and a column for each series.

        The first column is "time". An observed array spreads over columns name[0], name[1], …
        """
        import pandas as pd

        columns: dict[str, Any] = {"time": self.times}
        for name, values in self.series.items():
            entries = product(*map(range, values.shape[1:]))
            for index, column in zip(
                entries, values.reshape(len(values), math.prod(values.shape[1:])).T, strict=True
            ):
                columns[f"{name}{list(index)}" if index else name] = column
        return pd.DataFrame(columns)

    def plot(self, name: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw one series against time, and return the Matplotlib axes.

        Args:
            name: The series, by default the first. Its test version is dashed, if there is one.
            ax: The axes to draw on. By default new ones are made.
        """
        return PLOT_RUNS.function({self.method: self}, name, ax=ax)

    def save(self, path: PathLike) -> None:
        """Write the run, with its data and settings, as an .npz archive that `rf.load` reads.

        Under MPI each rank writes a file of its own, with its rank in the name.
        """
        file, rank = archive.checked_path("path", path), self.origin.settled.get("rank")
        archive.write(archive.of_rank(file, *rank) if rank else file, "run", self._parts())

    def _parts(self) -> dict[str, Any]:
        """The values that the run's file holds: its own fields and its origin's, by name."""
        own = {name: value for name, value in vars(self).items() if name != "origin"}
        return own | vars(self.origin)

    def resume(
        self, t: float | None = None, *, trust: str | Iterable[str] = (), **again: Any
    ) -> "Run[State]":
        """Continue the run, on the path that an unbroken run takes, and return the longer run.

        Args:
            t: The new end time. By default it is that of the first call, which finishes a run that
                was interrupted.
            trust: The name of an argument, or a list of names, whose Python functions are to count
                as the first call's although they were edited, or cannot be compared.
            again: Arguments of the first call. A file holds no Python functions, so a run that was
                loaded must be given those again. `record`, `until`, `progress` and `checkpoint` may
                differ from the first call's.
        """
        if self.origin.dynamic == JOINED:
            raise ValueError("a joined run cannot be resumed; resume its last phase and join again")
        dynamic, trusted = dynamic_named(self.origin.dynamic), trusted_names(trust)
        run: Run[State] = dynamic.call((), self.origin.resume_arguments(t, again), self, trusted)
        return run

    def __repr__(self) -> str:
        name, losses = next(iter(self.series.items()))
        change = f", {name} {losses[0]:.4g} → {losses[-1]:.4g}" if len(losses) else ""
        verdict = "" if self.stats.get("converged", True) else ", not converged"
        return (
            f"Run({self.method} to t={self.stats['time']:g}, {len(self.times)} records{change}, "
            f"{self.stats['steps']:,} steps in {self.stats['seconds']:.3g} s{verdict})"
        )


def checked_runs(runs: Mapping[str, Run[Any]]) -> Mapping[str, Run[Any]]:
    """Return `runs`, after checking that it maps at least one name to a `Run`."""
    if not (isinstance(runs, Mapping) and runs and all(isinstance(r, Run) for r in runs.values())):
        raise TypeError('runs must map names to runs, as in {"SGD": run}')
    return runs


def kept_states(run: Run[State]) -> list[State]:
    """The state at each record of a run, which must have been made with `keep=True`."""
    if not check.instance("run", run, Run).states:
        raise ValueError("the run kept no states; pass keep=True to the dynamic")
    return run.states


def to_frame(runs: Mapping[str, Run[Any]]) -> "DataFrame":
    """The records of several runs, given as {name: run}, in one pandas table.

    The column "method" holds each run's name, and the others are as in `Run.to_frame`.
    """
    import pandas as pd

    frames = {name: run.to_frame() for name, run in checked_runs(runs).items()}
    return pd.concat(frames, names=["method"]).reset_index("method").reset_index(drop=True)


def load(path: PathLike) -> Run[Any]:
    """Read a run from a file that `Run.save` or a checkpoint wrote.

    Nothing in the file is unpickled or executed.
    """
    parts = migrated("Origin", archive.read(archive.checked_path("path", path), "run"))
    try:
        parts["origin"] = Origin.from_stored(
            {field.name: parts[field.name] for field in fields(Origin)}
        )
        return Run(*(parts[field.name] for field in fields(Run)))
    except KeyError as lacking:
        raise ValueError(f"{path} is not a whole saved run: it has no {lacking}") from None


class _RunError(ArithmeticError):
    """An error that carries the run up to the point of failure, in its attribute `run`."""

    def __init__(self, message: str, run: Run[Any]) -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the error under its stored name.

        This is spelled out here because tblib, which Dask uses, replaces the usual way in which
        exceptions are pickled.
        """
        return revive, (STORED_NAME[type(self)], True, str(self), self.run)


@stored_as("DivergenceError")
class DivergenceError(_RunError):
    """Raised when a run blows up. Its `run` holds everything up to the last finite state."""


@stored_as("ToleranceError")
class ToleranceError(_RunError):
    """Raised when a tolerance cannot be met. Its `run` holds the best result that was found."""
