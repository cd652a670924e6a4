"""Print the time of everything that users call, to find what is out of line: `make survey`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rhoflow as rf
from rhoflow import diffusion as df
from rhoflow import families, ica, policy, reduced
from rhoflow.models.activations.named import NAMED

from .limits import problem, seconds

Calls = dict[str, Callable[[], object]]
TINY, LARGE = 8, 2048


def on_networks(size: int) -> Calls:
    net, data = problem(size, size, 16)
    law, X, direction = rf.InfiniteNetwork(16, "tanh"), data.X, net.theta.ravel()
    teacher = rf.GaussianTeacher(rf.Network.random(3, 16, "tanh", seed=1))
    both = (rf.loss, rf.velocity, rf.potential, rf.interaction, rf.first_variation, rf.sharpness)
    stepped = {"step": 0.01, "seed": 0}
    return {
        "Network.random": partial(rf.Network.random, size, 16, seed=0),
        "net(X)": partial(net, X),
        "Dataset.split": partial(data.split, seed=0, scale=True),
        "GaussianTeacher.sample": partial(teacher.sample, size, seed=0),
        "InfiniteNetwork.quadrature": partial(law.quadrature, size, seed=0),
        **{f.__name__: partial(f, net, data) for f in both},
        **{f"{f.__name__}, population": partial(f, net, teacher) for f in both},
        "optimality_gap": partial(rf.optimality_gap, net, data, seed=0),
        "hessian @ v": partial(rf.hessian(net, data).dot, direction),
        "fisher @ v": partial(rf.fisher(net, data).dot, direction),
        "hessian_blocks": partial(rf.hessian_blocks, net, X[0]),
        "ntk": partial(rf.ntk, net, X),
        "nngp": partial(rf.nngp, net, X),
        "ntk, N=∞": partial(rf.ntk, law, X),
        "ntk_operator @ v": partial(rf.ntk_operator(net, X).dot, data.y),
        "ntk_spectrum": partial(rf.ntk_spectrum, law, 10),
        "kernel_alignment": partial(rf.kernel_alignment(data), net),
        "kernel_drift": partial(rf.kernel_drift(net, X), net),
        "natural_step": partial(rf.natural_step, net, data, damping=0.01),
        "wasserstein": partial(rf.wasserstein, net.theta, net.theta[::-1] * 2),
        "sliced_wasserstein": partial(rf.sliced_wasserstein, net.theta, 2 * net.theta, seed=0),
        "sgd": partial(rf.sgd, net, data, 10, **stepped),
        "sgd, population": partial(rf.sgd, net, teacher, 10, **stepped),
        "gradient_flow": partial(rf.gradient_flow, net, data, 10),
        "gradient_flow, population": partial(rf.gradient_flow, net, teacher, 10),
        "langevin": partial(rf.langevin, net, data, 1, temperature=0.01, **stepped),
        "kernel_flow": partial(rf.kernel_flow, net, data, 10),
        "natural_gradient": partial(rf.natural_gradient, net, data, 1, step=0.1, damping=0.01),
        "reduced.two_gaussians": partial(
            reduced.two_gaussians, rf.InfiniteNetwork(16), rf.TwoGaussians(16, 0.5), 1, width=size
        ),
    }


def elsewhere(size: int) -> Calls:
    rng, well = np.random.default_rng(0), df.Energy(df.DoubleWell())
    grid, normal = df.Grid([(-4, 4)], 4 * size), families.Gaussian()
    start, end, x = (
        grid.gaussian(1, 0.5),
        df.stationary(well, grid),
        rng.laplace(size=(50 * size, 4)),
    )
    states = max(size // 10, 2)
    mdp = policy.MDP(rng.dirichlet(np.ones(states), (states, 3)), rng.normal(size=(states, 3)))
    return {
        "simulate": partial(df.simulate, well, x, 1, step=0.01, seed=0),
        "fokker_planck": partial(df.fokker_planck, well, grid, start, 1),
        "jko": partial(df.jko, well, grid, start, 1, step=0.05),
        "stationary": partial(df.stationary, well, grid),
        "spectral_gap": partial(df.spectral_gap, well, grid),
        "free_energy": partial(df.free_energy, well, grid, start),
        "kl_divergence": partial(df.kl_divergence, grid, start, end),
        "diffusion.wasserstein": partial(df.wasserstein, grid, start, end),
        "interpolate": partial(df.interpolate, grid, start, end, 0.5),
        "families.estimate": partial(families.estimate, normal, x[: 5 * size, 0], np.ones(2)),
        "ica.unmix": partial(ica.unmix, x, seed=0),
        "ica.Online": partial(ica.Online(np.eye(4)).update, x),
        "policy_gradient": partial(policy.policy_gradient, mdp, np.zeros((states, 3)), 1),
    }


def milliseconds(work: Callable[[], object], threads: int) -> float:
    with rf.threads(threads):
        work()
        return 1e3 * seconds(work, repeat=3)


def functions() -> None:
    print(f"| Call | N = n = {TINY} | {LARGE} | Gain from two threads |\n|---|---|---|---|")
    for family in (on_networks, elsewhere):
        for (name, tiny), large in zip(family(TINY).items(), family(LARGE).values(), strict=True):
            times = milliseconds(tiny, 2), milliseconds(large, 2), milliseconds(large, 1)
            cells = f"{times[0]:.3g} ms | {times[1]:.4g} ms | {times[2] / times[1]:.1f}×"
            print(f"| {name} | {cells} |", flush=True)


def activations_and_losses() -> None:
    print("\n| Velocity, N = n = 2048, d = 16 | float32 | float64 |\n|---|---|---|")
    X = problem(1, LARGE, 16)[1].X
    sigmas: dict[str, object] = {name: name for name in NAMED}
    sigmas |= {"Radial": rf.Radial(), "a Python function": np.arctan}
    cases = [(name, sigma, "square") for name, sigma in sigmas.items()]
    cases += [(loss, "tanh", loss) for loss in ("logistic", "softmax", "correlation")]
    for name, sigma, loss in cases:
        data, cells = rf.Dataset(X, np.sign(X[:, 0]), loss=loss), []
        for dtype in ("float32", "float64"):
            net = rf.Network.random(LARGE, 16, sigma, outputs=data.outputs, seed=0, dtype=dtype)
            two, one = (milliseconds(partial(rf.velocity, net, data), count) for count in (2, 1))
            cells.append(f"{two:.2f} ms, {one / two:.1f}× one thread")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def commands() -> None:
    print("\n| Command | Time |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        for name, rows in (("small.csv", 300), ("large.csv", 30_000)):
            table = rng.laplace(size=(rows, 9)) @ rng.normal(size=(9, 9))
            np.savetxt(
                Path(folder, name), table, "%.5f", ",", header=",".join("abcdefghy"), comments=""
            )
        rf.gradient_flow(*problem(100, 100, 4), 1).save(Path(folder, "run.npz"))
        Path(folder, "study.py").write_text("def trial(width):\n    return width\n")
        for line in (
            "--help",
            "compare penguins",
            *(f"train {name}.csv --target y" for name in ("small", "large")),
            *(f"compare {name}.csv --target y" for name in ("small", "large")),
            *(f"unmix {name}.csv" for name in ("small", "large")),
            "diffuse double-well",
            "resume run.npz --time 2",
            "plot run.npz",
            "sweep study.py:trial width=1,2,3,4",
        ):
            started = time.perf_counter()
            command = [sys.executable, "-m", "rhoflow", *line.split()]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            print(f"| rhoflow {line} | {time.perf_counter() - started:.1f} s |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (functions, activations_and_losses, commands)}
    for name in sys.argv[1:] or parts:
        parts[name]()
