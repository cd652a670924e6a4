"""Measure the true error of rhoflow's flows on seeded problems: `make accuracy`."""

import argparse
import re
import sys

from . import report
from .cache import Cache
from .draw import KINDS, problem
from .sweep import sweep


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m accuracy", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1200, help="how many seeds to draw, before any filter")
    add("--first", type=int, default=0, help="the first seed")
    add("--kind", nargs="+", choices=KINDS, default=KINDS, help="keep only these kinds of problem")
    add("--only", default="", help="keep only problems whose description matches this pattern")
    add("--processes", type=int, default=2)
    add("--limit", type=float, default=60.0, help="the seconds after which a run has failed")
    add("--cache", default="out/accuracy", help="the folder for the references")
    add("--verbose", action="store_true", help="print a line for each problem")
    add("--references-only", action="store_true", help="fill the cache, and do not run rhoflow")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    drawn = {
        seed: problem(seed) for seed in range(arguments.first, arguments.first + arguments.count)
    }
    seeds = [
        seed
        for seed, each in drawn.items()
        if each.kind in arguments.kind and re.search(arguments.only, str(each))
    ]
    options = {name: getattr(arguments, name) for name in ("processes", "limit", "references_only")}
    rows = []
    for row in sweep(seeds, Cache(arguments.cache), **options):
        rows.append(row)
        if arguments.verbose:
            print(report.line(row), flush=True)
    print(*report.reference_summary(rows), sep="\n")
    if arguments.references_only:
        return
    judged = [row for row in rows if row.outcome]
    if judged:
        print(*report.outcome_summary(judged), sep="\n", flush=True)
    if complaints := report.complaints([row.outcome for row in judged]):
        sys.exit(f"\nFailed: {'; '.join(complaints)}.")
    print("\nPassed.")


if __name__ == "__main__":
    main()
