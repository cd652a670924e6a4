"""Joins the runs of an experiment's phases into one run on one clock."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .run import Run
from .saving.origin import JOINED, Origin
from .scores import named_tests

State = TypeVar("State")

_SUMMED_STATS = ("steps", "evaluations", "seconds")


def join(runs: Iterable[Run[State]]) -> Run[State]:
    """One run of several phases, in which each phase begins at the time when the one before ended.

    A phase may have another dynamic, data or loss than the one before. A series that it did not
    record is NaN there. Where two phases meet, both their records are kept if they differ, as the
    loss does at a change of task, and otherwise they become one.

    Args:
        runs: The phases, in order. Each usually starts from the `final` of the one before.

    Returns:
        A run with the last phase's `final`. `stats["phase_starts"]` has the time at which each
        phase began. It has `states` if every phase kept them. It can be saved, not resumed.
    """
    phases = _checked_phases(runs)
    *starts, end = accumulate((phase.stats["time"] for phase in phases), initial=0.0)
    times = np.concatenate([start + run.times for start, run in zip(starts, phases, strict=True)])
    names = dict.fromkeys(name for phase in phases for name in phase)
    series = {name: _joined_series(name, phases) for name in names}
    is_kept = _merge_repeats(times, series)

    states = [state for phase in phases for state in phase.states]
    if len(states) == len(times):
        states = [state for state, kept in zip(states, is_kept, strict=True) if kept]
    else:
        states = []
    stats = {name: sum(phase.stats[name] for phase in phases) for name in _SUMMED_STATS}
    tests = {
        name: data
        for phase in phases
        for name, data in named_tests(phase.origin.arguments.get("test")).items()
    }
    return Run(
        " then ".join(dict.fromkeys(phase.method for phase in phases)),
        times[is_kept],
        {name: values[is_kept] for name, values in series.items()},
        phases[-1].final,
        states,
        stats | {"time": end, "phase_starts": np.array(starts)},
        Origin(JOINED, {"test": tests}, end_name=None, end=end),
    )


def _checked_phases(runs: Iterable[Run[State]]) -> list[Run[State]]:
    if isinstance(runs, Run) or not np.iterable(runs):
        raise TypeError(f"runs must be a list of runs, not of type {type(runs).__name__}")
    phases = [check.instance("each of runs", run, Run) for run in runs]
    if not phases:
        raise ValueError("runs must list at least one run")
    if any(math.isinf(phase.stats["time"]) for phase in phases[:-1]):
        raise ValueError("of runs, only the last may end at t = inf, since no time comes after it")
    return phases


def _joined_series(name: str, phases: list[Run[State]]) -> NDArray[Any]:
    """One series through all the phases, with NaN in those that did not record it."""
    shapes = {phase[name].shape[1:] for phase in phases if name in phase.series}
    if len(shapes) > 1:
        raise ValueError(
            f"the runs record {name!r} in the shapes {sorted(shapes)}; give each shape its own name"
        )
    shape = shapes.pop()
    return np.concatenate(
        [run.series.get(name, np.full((len(run.times), *shape), np.nan)) for run in phases]
    )


def _merge_repeats(times: NDArray[Any], series: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Fold each record into the next, if both are at one time and no series tells them apart.

    It fills the later record's NaNs from the earlier one, and returns which records remain.
    """
    is_kept = np.ones(len(times), bool)
    for first in np.flatnonzero(times[:-1] == times[1:]):
        pairs = {name: values[first : first + 2] for name, values in series.items()}
        # An error estimate starts from 0 in each phase, so the earlier record's is the one to keep.
        measured = [pair for name, pair in pairs.items() if name != "prediction_error"]
        if all(((a == b) | np.isnan(a) | np.isnan(b)).all() for a, b in measured):
            is_kept[first] = False
            for pair in pairs.values():
                pair[1] = np.where(np.isnan(pair[0]), pair[1], pair[0])
    return is_kept
