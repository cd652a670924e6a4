"""`sweep`, which calls one function over a grid of settings, on local cores or any executor."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from .. import _core
from .._base import checks as check
from .._base import threads as runtime
from .._base.native import MOST_THREADS
from .._base.progress import Progress
from ..runs.saving.archive import PathLike
from ..runs.stop_signals import StopSignals
from .folder import TRUST_OPTION, Folder
from .grid import Point, points_of
from .results import Columns, columns_of, table_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from pandas import DataFrame


def sweep(
    function: Callable[..., Any],
    grid: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    executor: "Executor | None" = None,
    folder: PathLike | None = None,
    trust: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> "DataFrame":
    """Call `function(**point)` at each point of a grid, and return the results as one table.

    The table is a pandas DataFrame in the order of the points. Each row has a point's settings and
    then its results. A point that fails has one row, with the cause in the column "error", and a
    warning says how many points failed.

    Args:
        function: Takes a point's settings as keywords. It returns a number, a dict of numbers, or
            several rows: a `Run`, a DataFrame, or a dict with lists of one length.
        grid: Either {name: values}, for every combination of the values, or a list of points, each
            a dict of settings.
        executor: Any `concurrent.futures` executor, or a Dask client. By default the points run in
            processes that share the local cores, and that take lambdas and a notebook's functions
            too.
        folder: Finished points are kept there, and skipped the next time. If the function's code or
            a value that it reads has changed by then, the folder is refused. The number of points
            that were reused is printed, and is in the table's `attrs["reused"]`.
        trust: Reuse the folder's points even if the function has changed, as after an edit that
            does not affect its results.
        threads: The number of threads for each point. By default it is 1, or more if there are
            fewer points than local cores.
        progress: Whether to show a bar. By default one appears on long work in a terminal or a
            notebook.
    """
    from concurrent.futures import as_completed

    check.function("function", function)
    points, bar = points_of(grid), Progress("sweep", progress)
    threads = None if threads is None else check.integer("threads", threads, most=MOST_THREADS)
    trust = check.flag("trust", trust)
    store = None if folder is None else Folder(folder, function, points)
    results: list[Columns | None] = store.read(trust=trust) if store else [None] * len(points)
    waiting = [number for number, result in enumerate(results) if result is None]
    reused = len(points) - len(waiting)
    if store and progress is not False:
        _announce(store, reused)
    failures: dict[int, str] = {}

    with ExitStack() as stack:
        stack.callback(bar.close)
        if store:
            stack.callback(store.note_own_changes)
        if executor is None:
            from .processes import Processes

            cores = _core.thread_limit()
            if threads is None:
                threads = max(cores // max(len(waiting), 1), 1)
            # Once this process ends, a scheduler kills the rest of the job. So a signal to stop is
            # held back until the workers have saved their checkpoints.
            signals = StopSignals(interrupting=True)
            stack.enter_context(signals.held_back())
            executor = stack.enter_context(Processes(max(cores // threads, 1), threads))
        elif hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        elif not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
        threads = 1 if threads is None else threads
        futures = {executor.submit(_evaluate, function, points[k], threads): k for k in waiting}
        stack.callback(lambda: [future.cancel() for future in futures])
        for count, future in enumerate(as_completed(futures), 1):
            number = futures[future]
            try:
                outcome = future.result()
            except Exception as error:  # its process died, or the function could not be sent
                outcome = _error_text(error)
            if isinstance(outcome, str):
                failures[number] = outcome
            else:
                results[number] = outcome
                if store:
                    store.write(number, outcome)
            bar.update(count / len(futures))

    if failures:
        first = min(failures)
        warnings.warn(
            f'{len(failures)} of {len(points)} points failed; see the column "error". First was '
            f"{points[first]}: {failures[first]}",
            RuntimeWarning,
            stacklevel=2,
        )
    table = table_of(points, results, failures)
    table.attrs["reused"] = reused
    return table


def _announce(folder: Folder, reused: int) -> None:
    """Tell the user which of the folder's points are reused, and which are not."""
    if reused:
        print(
            f"Reusing {reused} of {len(folder.points)} points from {folder.path}", file=sys.stderr
        )
    if folder.unused_format1:
        print(
            f"Computing {folder.unused_format1} points again, since rhoflow 0.2.0 kept no "
            f"fingerprint of their function in {folder.path}. To reuse them, pass {TRUST_OPTION}",
            file=sys.stderr,
        )


def _evaluate(function: Callable[..., Any], point: Point, threads: int) -> Columns | str:
    """The results of one point, as a worker computes them, or the text of its error.

    A failure comes back as text because not every exception can be sent to another process.
    """
    try:
        with runtime.threads(threads):
            return columns_of(function(**point), point)
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[1:2]  # the function's own, if it began
        return _error_text(error) + "".join(f" (in {f.name}, line {f.lineno})" for f in frame)


def _error_text(error: BaseException) -> str:
    """The error's type and message, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
