"""One function over a grid of settings, on the local cores or on any executor."""

import itertools
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._base import checks as check
from .._base import threads as runtime
from .._base.native import MOST_THREADS
from .._base.progress import Progress
from ..runs.saving.archive import PathLike
from ..runs.stop_signals import StopSignals
from .folder import TRUSTING, Folder
from .results import Columns, columns_of, tidy

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from pandas import DataFrame

Point = dict[str, Any]
_MOST_POINTS = 10**7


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
    """Call `function(**point)` at each point, and put the results in one table, in order.

    Each row has the point's settings and then its results. A point that fails has one row, with the
    cause in the column "error"; a warning says how many did.

    Args:
        function: It returns a number, a dict of numbers, or several rows: a `Run`, a DataFrame, or
            a dict with lists of one length.
        grid: {name: values}, for every combination; or a list of points.
        executor: Any `concurrent.futures` executor, or a Dask client. By default, processes that
            share the local cores, and take lambdas and a notebook's functions too.
        folder: Finished points are kept there, and skipped the next time. If the function's code
            or a value that it reads has changed by then, the folder is refused. The number of
            points that were reused is printed, and is in the table's `attrs["reused"]`.
        trust: Reuse the folder's points all the same, as after an edit that leaves them right.
        threads: For each point. By default 1, or more if there are fewer points than local cores.
        progress: Show a bar. By default, on long work in a terminal or a notebook.
    """
    from concurrent.futures import as_completed

    check.function("function", function)
    points, bar = _points(grid), Progress("sweep", progress)
    threads = None if threads is None else check.integer("threads", threads, most=MOST_THREADS)
    trust = check.flag("trust", trust)
    kept = None if folder is None else Folder(folder, function, points)
    results: list[Columns | None] = kept.read(trust=trust) if kept else [None] * len(points)
    waiting = [number for number, result in enumerate(results) if result is None]
    reused = len(points) - len(waiting)
    if kept and progress is not False:
        _announce(kept, reused)
    failures: dict[int, str] = {}

    with ExitStack() as stack:
        stack.callback(bar.close)
        if kept:
            stack.callback(kept.note_own_changes)
        if executor is None:
            from .processes import Processes

            cores = _core.thread_limit()
            threads = threads or max(cores // max(len(waiting), 1), 1)
            # A scheduler kills what is left of a job, so this process must outlast its workers.
            signals = StopSignals(interrupting=True)
            stack.enter_context(signals.held_back())
            executor = stack.enter_context(Processes(max(cores // threads, 1), threads))
        elif hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        elif not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
        futures = {
            executor.submit(_evaluate, function, points[k], threads or 1): k for k in waiting
        }
        stack.callback(lambda: [future.cancel() for future in futures])
        for count, future in enumerate(as_completed(futures), 1):
            number = futures[future]
            try:
                outcome = future.result()
            except Exception as error:  # its process died, or the function could not be sent
                outcome = _described(error)
            if isinstance(outcome, str):
                failures[number] = outcome
            else:
                results[number] = outcome
                if kept:
                    kept.write(number, outcome)
            bar.update(count / len(futures))

    if failures:
        first = min(failures)
        warnings.warn(
            f'{len(failures)} of {len(points)} points failed; see the column "error". First was '
            f"{points[first]}: {failures[first]}",
            RuntimeWarning,
            stacklevel=2,
        )
    table = tidy(points, results, failures)
    table.attrs["reused"] = reused
    return table


def _announce(folder: Folder, reused: int) -> None:
    if reused:
        print(
            f"Reusing {reused} of {len(folder.points)} points from {folder.path}", file=sys.stderr
        )
    if folder.passed_over:
        print(
            f"Computing {folder.passed_over} points again, since rhoflow 0.2.0 kept no fingerprint "
            f"of their function in {folder.path}. To reuse them, pass {TRUSTING}",
            file=sys.stderr,
        )


def _points(grid: Any) -> list[Point]:
    points: list[Any] = []
    if isinstance(grid, Mapping):
        many = {
            name: np.iterable(v) and not isinstance(v, (str, Mapping)) for name, v in grid.items()
        }
        axes = [list(values) if many[name] else [values] for name, values in grid.items()]
        check.integer("the number of points", math.prod(map(len, axes)), 0, _MOST_POINTS)
        points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    elif np.iterable(grid):
        points = list(grid)
    if not points or not all(
        isinstance(p, Mapping) and all(isinstance(k, str) for k in p) for p in points
    ):
        raise ValueError(
            'grid must have a point or more, as {"width": [10, 100]} or [{"width": 10}] has, and '
            f"{grid!r} has none"
        )
    if any("error" in point for point in points):
        raise ValueError('grid cannot use the name "error": that column is for failures')
    # NumPy's scalars become Python's, so that a point is one point however it was written.
    return [{k: v.item() if isinstance(v, np.generic) else v for k, v in p.items()} for p in points]


def _evaluate(function: Callable[..., Any], point: Point, threads: int) -> Columns | str:
    """A failure comes back as text, since not every exception can cross to another process."""
    try:
        with runtime.threads(threads):
            return columns_of(function(**point), point)
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[1:2]
        return _described(error) + "".join(f" (in {f.name}, line {f.lineno})" for f in frame)


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
