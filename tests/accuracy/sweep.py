"""Judges many seeds. Each run has a process of its own, so a hang or a crash spoils one row."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from .draw import problem
from .problems import Problem
from .references import Reference, reference
from .trial import Outcome, trial

# The server imports these once and runs nothing, so a child starts fast and inherits no threads.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["rhoflow", "scipy.integrate", "scipy.optimize", __name__])


class Row(NamedTuple):
    """One seed's results. The outcome is None if rhoflow was not run."""

    seed: int
    problem: Problem
    reference: Reference
    outcome: Outcome | None


class WorkFailed(Exception):
    """A child process raised an exception, died, or passed its time limit."""


def sweep(seeds, cache, *, processes=1, limit=60.0, references_only=False):
    """Yield a row for each seed, in order. A run of rhoflow may take `limit` seconds."""
    judge = partial(_judge, cache=cache, limit=limit, references_only=references_only)
    with ThreadPoolExecutor(processes) as pool:
        yield from pool.map(judge, seeds)


def _judge(seed, cache, limit, references_only):
    truth, outcome = cache.load(seed), None
    if truth is None:
        truth = in_child(_reference_of, seed)
        cache.save(seed, truth)
    if len(truth.times) > 1 and not references_only:
        try:
            outcome = in_child(_trial_of, seed, truth, limit=limit)
        except WorkFailed as failure:
            outcome = Outcome(failure=str(failure))
    return Row(seed, problem(seed), truth, outcome)


def _reference_of(seed):
    return reference(problem(seed))


def _trial_of(seed, truth):
    return trial(problem(seed), truth)


def in_child(function, *arguments, limit=None):
    """The result of a call in a new process, which is ended after `limit` seconds."""
    ours, theirs = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_answer, args=(theirs, function, arguments), daemon=True)
    child.start()
    theirs.close()
    try:
        if not ours.poll(limit):
            raise WorkFailed(f"passed the time limit of {limit:g} s")
        result = ours.recv()
    except EOFError:
        child.join()
        raise WorkFailed(f"the process died with exit code {child.exitcode}") from None
    finally:
        child.kill()
        child.join()
        ours.close()
    if isinstance(result, WorkFailed):
        raise result
    return result


def _answer(pipe, function, arguments):
    try:
        pipe.send(function(*arguments))
    except Exception as error:
        pipe.send(WorkFailed(f"{type(error).__name__}: {error}"))
