"""The sweep's machinery: it must notice a wrong answer, a hang, a crash and a changed generator."""

import os
import signal
from dataclasses import replace

import pytest

from .cache import fingerprint
from .draw import problem
from .references import reference
from .report import complaints
from .sweep import WorkFailed, in_child
from .trial import Outcome, trial

WITHIN, RAISED = Outcome(error=0.5), Outcome(raised="ToleranceError")


@pytest.mark.parametrize(
    ("others", "passes"),
    [
        ([Outcome(error=1.9)] * 2, True),
        ([Outcome(error=1.1)] * 3, False),
        ([Outcome(error=2.1)], False),
        ([RAISED], True),
        ([RAISED] * 2, False),
        ([Outcome(failure="passed the time limit")], False),
    ],
)
def test_the_verdict_on_two_hundred_runs(others, passes):
    assert (complaints(others + [WITHIN] * (200 - len(others))) == []) == passes


def test_an_error_at_one_record_is_measured():
    question = problem(0)
    question = replace(question, times=question.times[:3], tol=1e-3)
    truth = reference(question)
    truth.predictions[1] += 100 * question.tol * question.objective.scale(truth.predictions[1])
    assert trial(question, truth).error == pytest.approx(100, abs=1)


@pytest.mark.parametrize(
    ("call", "limit", "message"),
    [
        ((signal.pause,), 0.1, "time limit"),
        ((os._exit, 3), None, "exit code 3"),
        ((int, "x"), None, "ValueError"),
    ],
)
def test_a_child_that_gives_no_result_is_reported(call, limit, message):
    with pytest.raises(WorkFailed, match=message):
        in_child(*call, limit=limit)


def test_the_cache_is_keyed_by_code_and_not_by_its_comments(tmp_path):
    keys = []
    for number, text in enumerate(['"""A."""\nx = 1', '"""B."""\nx = 1  # so', '"""A."""\nx = 2']):
        package = tmp_path / str(number)
        package.mkdir()
        (package / "draw.py").write_text(text)
        keys.append(fingerprint(package))
    assert keys[0] == keys[1] != keys[2]
