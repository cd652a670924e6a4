"""Print what holds at every size: overheads, memory, scaling and the answer to Ctrl-C."""

import signal
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import rhoflow as rf


def problem(width: int, rows: int, dim: int) -> tuple[rf.Network, rf.Dataset]:
    X = np.random.default_rng(0).normal(size=(rows, dim))
    return rf.Network.random(width, dim, "tanh", seed=0), rf.Dataset(X, np.sin(X[:, 0]))


def seconds(work: Callable[[], object], number: int = 1, repeat: int = 7) -> float:
    return median(timeit.repeat(work, number=number, repeat=repeat)) / number


def in_fresh_process(code: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code], text=True))


def peak_megabytes(code: str) -> float:
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return in_fresh_process(f"from bench.limits import *; {code}; {report}") * 1024 / 1e6


def tiny_calls() -> None:
    net, data = problem(8, 10, 2)
    calls: dict[str, Callable[[], object]] = {
        "net(X)": partial(net, data.X),
        "loss": partial(rf.loss, net, data),
        "velocity": partial(rf.velocity, net, data),
        "sgd, 10 steps, 2 records": partial(rf.sgd, net, data, 0.1, step=0.01, record=2, seed=0),
        "sgd, the default step and records": partial(rf.sgd, net, data, 0.1, seed=0),
        "gradient_flow, 2 records": partial(rf.gradient_flow, net, data, 0.1, record=2),
        "gradient_flow, 101 records": partial(rf.gradient_flow, net, data, 0.1),
    }
    for name, call in calls.items():
        print(f"| N=8 n=10 d=2: {name} | {seconds(call, 300) * 1e6:.0f} µs |")


def scaling() -> None:
    for shape in (
        (4096, 4096, 16),
        (40960, 4096, 16),
        (4096, 40960, 16),
        (4096, 4096, 160),
        (64, 64, 4),
    ):
        work, times = partial(rf.velocity, *problem(*shape)), []
        for count in (1, 2):
            with rf.threads(count):
                times.append(seconds(work, 1 if shape[0] > 64 else 1000))
        size = "N={} n={} d={}".format(*shape)
        print(
            f"| {size}: velocity | {times[1] * 1e3:.3g} ms, {times[0] / times[1]:.2f}× one thread |"
        )


def interrupt() -> None:
    net, data = problem(100_000, 100_000, 16)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    delays = []
    for wait in np.linspace(0.5, 1, 7):
        due = time.perf_counter() + wait
        signal.setitimer(signal.ITIMER_REAL, wait)
        try:
            rf.gradient_flow(net, data, 100)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - due)
    print(f"| N=n=100000 d=16: Ctrl-C, the slowest of 7 | {max(delays):.2f} s |")


def main() -> None:
    print("| Work (float64, tanh) | Cost |\n|---|---|")
    timed_import = "import time; t = time.time(); import rhoflow; print(time.time() - t)"
    print(f"| import rhoflow | {median(in_fresh_process(timed_import) for _ in range(7)):.2f} s |")
    tiny_calls()
    scaling()
    for rows, call in (
        (100_000, "sgd(*p, 0.01, step=0.01, batch=None"),
        (5_000, "gradient_flow(*p, 0.1"),
    ):
        peak = peak_megabytes(f"p = problem(100_000, {rows}, 16); rf.{call}, record=2)")
        print(f"| N=100000 n={rows} d=16: {call.split('(')[0]}, peak memory | {peak:.0f} MB |")
    interrupt()


if __name__ == "__main__":
    main()
