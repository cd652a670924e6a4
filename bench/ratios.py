"""Print rhoflow's time beside the fastest peer's, on the same work: `make bench`."""

import argparse
import itertools
import math
import os
import re
import sys
from statistics import median

import numpy as np
import rhoflow as rf

from . import ours
from .cases import (
    ODD_SHAPES,
    TARGETS,
    Adaptive,
    Array,
    Case,
    Descent,
    Fit,
    Flow,
    FlowToAnError,
    FokkerPlanck,
    Grokking,
    KernelFlow,
    Langevin,
    Pairs,
    Recipe,
    Sources,
    drawn,
)
from .peers.ode_solvers import solve_in_scipy
from .side import Side

_ONLY_FLOAT64 = (KernelFlow, FokkerPlanck, Sources, Fit, Adaptive, FlowToAnError)
# An answer that rhoflow's own flow gives is this many times more accurate than the sides must be.
_ANSWER_MARGIN = 30


def reference(case: Case, dtype: str) -> tuple[Array, float]:
    """The answer that every side must give, and how closely."""
    if isinstance(case, Recipe):
        # The sides drop other units, and in float32 the peers lose some of each small update.
        answer = ours.recipe(case, dtype)()
        is_rough = case.method == "dropout" or dtype == "float32"
        return answer, abs(answer).max() * (0.05 if is_rough else 1e-8)
    if isinstance(case, Grokking):  # the weights move by about 0.4
        return ours.grokking(case, "float64")(), 1e-9 if dtype == "float64" else 1e-2
    if isinstance(case, Descent):
        # In float32, rounding moves a few pre-activations across ReLU's kink.
        return ours.descent(case, dtype)(), 1e-9 if dtype == "float64" else 2e-2
    if isinstance(case, Pairs):
        return ours.pairs(case, "float64")(), 1e-9 if dtype == "float64" else 1e-5
    if isinstance(case, Flow):
        return solve_in_scipy(case, "float64", 1e-9)(), case.error
    if isinstance(case, FlowToAnError):  # the peers check this answer, since they must reach it
        return ours.flow_to_an_error(case, case.error / _ANSWER_MARGIN)(), case.error
    if isinstance(case, (FokkerPlanck, Sources, Fit)):  # these judge an answer themselves
        return np.empty(0), case.error
    if isinstance(case, Langevin):  # the mean square, to within its noise
        return ours.langevin(case, dtype)(), 6 / math.sqrt(case.particles * case.dim)
    # The peers' arccos loses half the digits of a small angle.
    answer = ours.variants(case, "float64")[0]()
    return answer, abs(answer).max() * (1e-5 if dtype == "float64" else 1e-2)


def compare(case: Case, dtype: str, rounds: int) -> tuple[float, str]:
    answer, error = reference(case, dtype)
    sides = {name: Side(name, case, dtype, answer, error) for name in ("rhoflow", *case.peers)}
    timings = [{name: side.seconds() for name, side in sides.items()} for _ in range(rounds)]
    for side in sides.values():
        side.close()
    seconds = {name: median(row[name] for row in timings) / case.steps for name in sides}
    best = min(case.peers, key=seconds.__getitem__)
    ratio = seconds[best] / seconds["rhoflow"]
    rate = f"{case.flops / seconds['rhoflow'] / 1e9:.0f}" if case.flops else ""
    others = [name for name in case.peers if name != best and isinstance(case, (FokkerPlanck, Fit))]
    also = "".join(f" ({name} {_time(seconds[name])})" for name in others)
    target = (
        min(case.target, 4) if isinstance(case, Langevin) and dtype == "float64" else case.target
    )
    verdict = f"{target:g}×" + ("" if ratio >= target else ", missed")
    cells = [
        case,
        dtype,
        _time(seconds["rhoflow"]),
        rate,
        f"{best.split()[0]} {_time(seconds[best])}{also}",
    ]
    return ratio, "| " + " | ".join(map(str, [*cells, f"{ratio:.1f}×", verdict])) + " |"


def _time(seconds: float) -> str:
    unit, name = next(
        pair
        for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
        if seconds >= pair[0] or pair[1] == "ns"
    )
    return f"{seconds / unit:.3g} {name}"


def hold_peers_to_avx2() -> None:
    os.environ.update(
        OPENBLAS_CORETYPE="Haswell",
        NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR",
        NUMBA_CPU_NAME="skylake",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+bmi,+bmi2",
        XLA_FLAGS="--xla_cpu_max_isa=AVX2",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--odd", action="store_true", help="the shapes that have no target of their own"
    )
    parser.add_argument("--random", type=int, metavar="SEED", help="drawn shapes, the worst first")
    parser.add_argument("--count", type=int, default=30, help="of drawn shapes")
    parser.add_argument("--only", default="", help="cases whose description matches this pattern")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow NumPy down
        os.environ.pop(name, None)
    info = rf.build_info()
    if info["simd"] == "avx2":
        hold_peers_to_avx2()
    print(f"{info['simd']}, {info['threads']} threads; median times for a step\n")
    print(
        "| Work | Type | rhoflow | GFLOP/s | Fastest peer | Ratio | Target |\n" + "|---" * 7 + "|"
    )
    if arguments.random is not None:
        cases = zip(
            drawn(arguments.random, arguments.count), itertools.cycle(("float32", "float64"))
        )
        chosen = [(case, dtype) for case, dtype in cases if re.search(arguments.only, str(case))]
        rows = []
        for each in chosen:
            rows.append(compare(*each, arguments.rounds))
            print(rows[-1][1], file=sys.stderr)  # as progress
        print(*(row for _, row in sorted(rows)), sep="\n")
        return
    for case in ODD_SHAPES if arguments.odd else TARGETS:
        dtypes = ("float64",) if isinstance(case, _ONLY_FLOAT64) else ("float32", "float64")
        for dtype in dtypes if re.search(arguments.only, str(case)) else ():
            print(compare(case, dtype, arguments.rounds)[1], flush=True)


if __name__ == "__main__":
    main()
