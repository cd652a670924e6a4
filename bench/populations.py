"""Print the costs of populations: fresh samples, the two-Gaussians experiment, pair forces."""

import time
from functools import partial
from statistics import median

import numpy as np
import rhoflow as rf

from .limits import peak_megabytes


def fresh_samples(dim: int, dtype: str) -> None:
    teacher = rf.Network.random(5, dim, seed=1)
    net = rf.Network.random(800, dim, seed=0, dtype=dtype)
    product = partial(np.prod, axis=1)
    sources: dict[str, rf.Dataset | rf.GaussianTeacher | rf.TwoGaussians | rf.MultiIndex] = {
        "stored": rf.GaussianTeacher(teacher).sample(4096, seed=0),
        "teacher": rf.GaussianTeacher(teacher, noise=0.1),
        "teacher with full cov": rf.GaussianTeacher(teacher, cov=np.eye(dim) + 0.1 / dim),
        "two Gaussians": rf.TwoGaussians(dim, 0.5),
        "multi-index": rf.MultiIndex(dim, product, 2),
        "hypercube": rf.MultiIndex(dim, product, 2, inputs="hypercube"),
    }
    run = partial(rf.sgd, net, t=3000 / dim, step=1e-4, seed=0, record=2)
    rounds = [[run(data).stats["seconds"] for data in sources.values()] for _ in range(3)]
    stored, *others = map(median, zip(*rounds, strict=True))
    ratios = ", ".join(
        f"{name} {s / stored:.2f}×" for name, s in zip(list(sources)[1:], others, strict=True)
    )
    print(f"| Batch-1 SGD, N=800 d={dim} {dtype}, over stored data | {ratios} |", flush=True)


def two_gaussians() -> None:
    sigma, data = rf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5]), rf.TwoGaussians(40, 0.8)
    model = rf.InfiniteNetwork(40, sigma, w_std=0.8 / np.sqrt(40), law={"a": 1}, trainable=["w"])
    for name, call in {
        "10⁷ SGD steps, N=800": partial(rf.sgd, model.sample(800, seed=0), step=2e-6, seed=0),
        "the reduced PDE, with SciPy's import": partial(rf.reduced.two_gaussians, model),
        "the reduced PDE again": partial(rf.reduced.two_gaussians, model),
    }.items():
        started = time.perf_counter()
        call(data, 20)
        print(f"| Two Gaussians, d=40, t=20: {name} | {time.perf_counter() - started:.2f} s |")


def main() -> None:
    print("| Work | Cost |\n|---|---|")
    for dim in (40, 320):
        for dtype in ("float32", "float64"):
            fresh_samples(dim, dtype)
    two_gaussians()
    teacher = "rf.GaussianTeacher(rf.Network.random(8, 16))"
    peak = peak_megabytes(f"rf.velocity(rf.Network.random(100_000, 16), {teacher})")
    print(f"| Pair forces, relu, N=100000 d=16: peak memory | {peak:.0f} MB |")


if __name__ == "__main__":
    main()
