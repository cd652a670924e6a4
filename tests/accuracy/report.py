"""The sweep's lines, its summary and its verdict."""

from collections import Counter
from dataclasses import replace

import numpy as np

LEAST_SHARE_WITHIN = 0.99
WORST_ERROR = 2.0  # times tol
MOST_SHARE_RAISED = 0.01
_LISTED = 10
# Below this share of tol, an error may be the reference's own, and says little about the estimate.
_TELLING_ERROR = 0.1


def line(row):
    """The seed, the results and the problem as it was posed, with its shortened end time."""
    posed = row.problem
    if len(row.reference.times):
        posed = replace(posed, times=row.reference.times)
    words = [f"{row.seed:5d}"]
    if outcome := row.outcome:
        words.append(f"error/tol {outcome.error:<8.2g} estimate/tol {outcome.estimate:<8.2g}")
        words.append(f"{outcome.evaluations:8d} evaluations {outcome.seconds:6.2f} s")
        words.append(outcome.route)
    words.append(f"| {posed}")
    if row.reference.shortened:
        words.append(f"(shortened: {row.reference.shortened})")
    if outcome and (outcome.raised or outcome.failure):
        words.append(f"| {outcome.raised or outcome.failure}")
    return " ".join(words)


def complaints(outcomes):
    """The conditions that the outcomes miss. A run that raised is not within tol."""
    if not outcomes:
        return ["no problem was run"]
    found = []
    if np.mean([each.error <= 1 for each in outcomes]) < LEAST_SHARE_WITHIN:
        found.append(f"under {LEAST_SHARE_WITHIN:.0%} are within tol")
    if any(each.error > WORST_ERROR for each in outcomes):
        found.append(f"some are over {WORST_ERROR:g}·tol without an error")
    if np.mean([bool(each.raised) for each in outcomes]) >= MOST_SHARE_RAISED:
        found.append(f"{MOST_SHARE_RAISED:.0%} or more raised ToleranceError")
    if any(each.failure for each in outcomes):
        found.append("some failed otherwise, or passed the time limit")
    return found


def reference_summary(rows):
    """Lines that say how much of the draw the references cover."""
    reasons = Counter(row.reference.shortened for row in rows if row.reference.shortened)
    yield f"{len(rows)} problems, of which {reasons.total()} were shortened: {_counts(reasons)}"
    empty = [row.seed for row in rows if len(row.reference.times) < 2]
    yield f"Left out, with no record confirmed after the start: {empty or 'none'}"
    yield f"\n{'Kind':12}{'problems':>10}{'shortened':>10}{'t ≥ 1e6':>10}{'t ≥ 1e9':>10}"
    for kind, some in _by_kind(rows):
        ends = np.array([row.reference.times.max(initial=0) for row in some])
        shortened = sum(bool(row.reference.shortened) for row in some)
        counts = len(some), shortened, (ends >= 1e6).sum(), (ends >= 1e9).sum()
        yield f"{kind:12}" + "".join(f"{count:10d}" for count in counts)


def outcome_summary(rows):
    """Lines that say how rhoflow did on rows that were run."""
    yield f"\n{'Kind':12}{'run':>10}{'within':>10}{'over 2·tol':>12}{'raised':>10}{'failed':>10}"
    for kind, some in _by_kind(rows):
        errors = np.array([row.outcome.error for row in some])
        raised = np.mean([bool(row.outcome.raised) for row in some])
        failed = sum(bool(row.outcome.failure) for row in some)
        within, over = np.mean(errors <= 1), (errors > WORST_ERROR).sum()
        yield f"{kind:12}{len(some):10d}{within:10.1%}{over:12d}{raised:10.1%}{failed:10d}"
    answered = [row for row in rows if not np.isnan(row.outcome.error)]
    yield f"\nRoutes: {_counts(Counter(row.outcome.route for row in answered))}"
    yield _estimates([row.outcome for row in answered])
    lists = {
        "Worst": sorted(answered, key=lambda row: -row.outcome.error)[:_LISTED],
        "Slowest": sorted(rows, key=lambda row: -row.outcome.seconds)[:_LISTED],
        "Raised": [row for row in rows if row.outcome.raised],
        "Failed": [row for row in rows if row.outcome.failure],
    }
    for title, some in lists.items():
        if some:
            yield f"\n{title}:"
            yield from map(line, some)


def _estimates(outcomes):
    telling = [each for each in outcomes if each.error > _TELLING_ERROR and each.estimate >= 0]
    if not telling:
        return f"No run with an error over {_TELLING_ERROR:g}·tol has an estimate."
    ratios = np.array([each.estimate / each.error for each in telling])
    spread = ", ".join(f"{each:.2g}" for each in np.quantile(ratios, [0, 0.05, 0.5, 0.95, 1]))
    return (
        f"Estimate over true error, in the {len(ratios)} runs over {_TELLING_ERROR:g}·tol "
        f"(least, 5%, median, 95%, most): {spread}"
    )


def _by_kind(rows):
    for kind in sorted({row.problem.kind for row in rows}):
        yield kind, [row for row in rows if row.problem.kind == kind]
    yield "all", rows


def _counts(counter):
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"
