"""Print what ten times N, n, d or t costs each dynamic, in time and in memory."""

import json
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import rhoflow as rf
from rhoflow import diffusion as df

from .limits import problem, seconds

Work = Callable[[], rf.Run]
WELL = df.Energy(df.DoubleWell())


def on_data(function: Callable[..., rf.Run], **options: object) -> Callable[..., Work]:
    def work(N: int, n: int, d: int, t: float) -> Work:
        return partial(function, *problem(N, n, d), t, record=2, **options)

    return work


def on_population(N: int, d: int, t: float) -> Work:
    net, teacher = (rf.Network.random(width, d, seed=width) for width in (N, 3))
    return partial(rf.gradient_flow, net, rf.GaussianTeacher(teacher), t, record=2)


def in_the_limit(d: int, t: float) -> Work:
    law, teacher = rf.InfiniteNetwork(d), rf.Network.random(3, d, seed=0)
    return partial(rf.mean_field, law, rf.GaussianTeacher(teacher), t, tol=3e-3, record=2)


def walkers(N: int, d: int, t: float) -> Work:
    return partial(df.simulate, WELL, np.zeros((N, d)), t, step=0.01, seed=0, record=2)


def on_grid(function: Callable[..., rf.Run], dim: int, **options: object) -> Callable[..., Work]:
    def work(n: int, t: float) -> Work:
        grid = df.Grid([(-4, 4)] * dim, round(n ** (1 / dim)))
        return partial(function, WELL, grid, grid.gaussian(1, 0.5), t, record=2, **options)

    return work


USUAL = {"N": 1000, "n": 1000, "d": 16, "t": 1}
NARROW = USUAL | {"N": 30}
STEPS = {"step": 0.1, "damping": 0.01}
DYNAMICS: dict[str, tuple[Callable[..., Work], dict[str, int]]] = {
    "sgd, batch 1": (on_data(rf.sgd, step=5e-5, seed=0), USUAL),
    "sgd, batch 32": (on_data(rf.sgd, step=5e-4, batch=32, seed=0), USUAL),
    "gradient_flow": (on_data(rf.gradient_flow), USUAL | {"t": 100}),
    "gradient_flow, population": (on_population, {"N": 1000, "d": 16, "t": 10}),
    "mean_field": (in_the_limit, {"d": 4, "t": 1}),
    "langevin": (on_data(rf.langevin, temperature=0.01, step=0.02, seed=0), USUAL),
    "kernel_flow": (on_data(rf.kernel_flow), USUAL | {"t": 100}),
    "natural_gradient": (on_data(rf.natural_gradient, **STEPS), NARROW),
    "natural_gradient, kfac": (on_data(rf.natural_gradient, method="kfac", **STEPS), USUAL),
    "simulate": (walkers, {"N": 100_000, "d": 2, "t": 1}),
    "fokker_planck, 2-D": (on_grid(df.fokker_planck, 2), {"n": 128**2, "t": 1}),
    "jko, 1-D": (on_grid(df.jko, 1, step=0.01), {"n": 1000, "t": 1}),
}


def measure_here(name: str, sizes: dict[str, int]) -> None:
    """A tiny run comes first, so that imports do not count."""
    make, usual = DYNAMICS[name]
    make(**{key: min(size, 64) for key, size in usual.items()})()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cost = seconds(make(**sizes), repeat=3)
    print(json.dumps([cost, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3]))


def measured(name: str, sizes: dict[str, int]) -> list[float]:
    command = [sys.executable, "-m", __spec__.name, name, json.dumps(sizes)]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    print("| Dynamic | Usual | Cost | 10 N | 10 n | 10 d | 10 t |\n" + "|---" * 7 + "|")
    for name, (_, usual) in DYNAMICS.items():
        base, memory = measured(name, usual)
        cells = dict.fromkeys("Nndt", "")
        for key, size in usual.items():
            cost, more = measured(name, usual | {key: 10 * size})
            cells[key] = f"{cost / base:.1f}×, {more:.0f} MB"
        sizes = " ".join(f"{key}={size}" for key, size in usual.items())
        usual_cost = f"{base * 1e3:.0f} ms, {memory:.0f} MB"
        print(f"| {name} | {sizes} | {usual_cost} | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    measure_here(sys.argv[1], json.loads(sys.argv[2])) if sys.argv[1:] else main()
