"""Print the kernels' memory, their largest sizes, and the costs that have no peer."""

import time
from functools import partial

import numpy as np
import rhoflow as rf

from .limits import peak_megabytes, problem, seconds


def inputs(rows: int, dim: int) -> rf.Dataset:
    return problem(1, rows, dim)[1]


def memory() -> None:
    prelude = "from bench.kernels import *; X = inputs({}, 32).X; model = {}"
    for name, rows, model, entries in (
        ("relu, N=∞", 8192, "rf.InfiniteNetwork(32)", 8192**2),
        ("tanh, N=∞", 8192, "rf.InfiniteNetwork(32, 'tanh')", 8192**2),
        ("relu, N=4096", 4096, "rf.Network.random(4096, 32)", 4096**2),
        ("relu, N=512 c=3", 2000, "rf.Network.random(512, 32, outputs=3)", 6000**2),
    ):
        before = peak_megabytes(prelude.format(rows, model))
        after = peak_megabytes(prelude.format(rows, model) + "; rf.ntk(model, X)")
        ratio = (after - before) / (8e-6 * entries)
        print(f"| ntk, {name} n={rows} d=32: peak memory | {ratio:.2f}× the answer |")


def activations() -> None:
    steps = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
    for name, sigma in {
        "relu": "relu",
        "gelu": "gelu",
        "tanh": "tanh",
        "piecewise linear": steps,
    }.items():
        times = []
        for dim, scale in ((32, 1), (2, 1), (2, 30)):
            model = rf.InfiniteNetwork(dim, sigma, b_std=1.0)
            work = partial(rf.ntk, model, scale * inputs(1000, dim).X)
            times.append(f"{seconds(work, repeat=3) * 1e3:.3g}")
        print(
            f"| ntk, {name}, N=∞ n=1000: d=32; d=2; d=2 with inputs ×30 | {'; '.join(times)} ms |"
        )


def large() -> None:
    X = inputs(100_000, 32).X
    for name, model in (
        ("∞", rf.InfiniteNetwork(32)),
        ("4096", rf.Network.random(4096, 32, seed=0)),
    ):
        product = partial(rf.ntk_operator(model, X).dot, X[:, 0])
        cost = seconds(product, repeat=1)
        print(f"| ntk_operator, relu, N={name} n=100000 d=32: a product | {cost:.2f} s |")
    for t in ("1000", "np.inf"):
        started = time.perf_counter()
        call = f"rf.kernel_flow(rf.InfiniteNetwork(32), inputs(50_000, 32), {t})"
        peak = peak_megabytes(f"from bench.kernels import *; {call}")
        cost = f"{time.perf_counter() - started:.0f} s, {peak:.0f} MB"
        print(
            f"| kernel_flow to t={t.removeprefix('np.')}, relu, N=∞ n=50000 d=32 | {cost} |",
            flush=True,
        )


def populations() -> None:
    for activation, bias in (("relu", False), ("relu", True), ("tanh", True)):
        net, teacher = (rf.Network.random(N, 32, activation, bias=bias, seed=N) for N in (1000, 3))
        product = partial(rf.hessian(net, rf.GaussianTeacher(teacher)).dot, np.ones(net.theta.size))
        cost = f"{seconds(product, repeat=3) * 1e3:.0f} ms"
        print(f"| Population Hessian, {activation}{' with bias' * bias}, N=1000 d=32 | {cost} |")


if __name__ == "__main__":
    print("| Work (float64) | Cost |\n|---|---|")
    for part in (memory, activations, populations, large):
        part()
