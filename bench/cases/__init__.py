"""The work that is timed. Every side gets the same arrays, and returns predictions to compare."""

import numpy as np

from .diffusion import FokkerPlanck, Langevin
from .flows import FlowToAnError as FlowToAnError
from .flows import KinkedFlow, StiffFlow
from .kernels import Curvature, Kernel, KernelFlow
from .natural import Adaptive, Fit, Sources
from .training import Array as Array
from .training import Descent, Flow, Grokking, Pairs, Recipe

Case = (
    Sources
    | Fit
    | Adaptive
    | Langevin
    | FokkerPlanck
    | Descent
    | Grokking
    | Flow
    | StiffFlow
    | KinkedFlow
    | Pairs
    | Kernel
    | Curvature
    | KernelFlow
)

TARGETS: list[Case] = [
    Descent(4096, 4096, 16, target=4),
    Descent(4096, 4096, 16, "tanh", target=4),
    Descent(4096, 4096, 64, target=2.2),
    Descent(4096, 4096, 64, "tanh", target=2.2),
    Descent(2048, 5000, 784, target=1),
    Descent(800, 4096, 40, batch=1, target=2.5),
    Descent(800, 4096, 320, batch=1, target=4),
    Descent(64, 4096, 8, batch=1, target=2),
    Flow(),
    Pairs(),
    Kernel(8192, 32, target=8),
    Kernel(8192, 784, target=3),
    Kernel(2048, 32, 4096, target=1.4),
    *(
        Curvature(4096, 4096, 16, activation, matrix, target=4)
        for matrix in ("hessian", "fisher")
        for activation in ("relu", "tanh")
    ),
    Langevin(200_000, target=6),
    FokkerPlanck(256, 2, 2.3e-4, target=50),
    Sources(32, 100_000, target=10),
    Sources(32, 100_000, ("fastica",)),
    Fit(16, 2000, 20, 4, target=5),
    Fit(16, 2000, 20, 8, 3, target=5),
    Adaptive(25, 19, target=3),
    # Between t = 10⁸ and 10⁹ these predictions still move by more than the error allowed.
    StiffFlow(8, 500, 4, noise=0.1, weight_decay=1e-9, target=4),
    StiffFlow(20, 500, 4, teachers=20, target=4),
    StiffFlow(100, 500, 4, teachers=40),
    StiffFlow(400, 500, 4, noise=3e-4),
    KinkedFlow(6, 8, 2, target=20),
    KinkedFlow(50, 30, 3, target=20),
    KinkedFlow(100, 100, 4, target=20),
    KinkedFlow(5000, 20, 5, error=1e-3, target=1),
    KinkedFlow(20_000, 50, 10, error=1e-3, target=1),
    KinkedFlow(1000, 1000, 10, error=1e-3, target=1),
    Grokking(),
    *(
        Recipe(*shape, method=method)
        for method in ("SAM", "Muon", "dropout")
        for shape in ((4096, 4096, 16), (100, 20, 3))
    ),
]

ODD_SHAPES: list[Case] = [
    Descent(1001, 777, 1, "tanh"),
    Descent(333, 3001, 3, outputs=10),
    Descent(1000, 4096, 20, "tanh", batch=32),
    Descent(512, 4096, 784, batch=32, outputs=10),
    Descent(300, 4096, 10, batch=4),
    Descent(1_000_000, 20, 8),
    Descent(20, 1_000_000, 8),
    Descent(2000, 2000, 8, "gelu"),
    Descent(2000, 2000, 8, "softplus"),
    Descent(2000, 2000, 8, "sin"),
    Descent(100_000, 4096, 2, batch=1),
    Descent(257, 4096, 3, "tanh", batch=1),
    Descent(9, 4096, 500, batch=1),
    Pairs(1501, 3, target=2),
    Pairs(777, 300, target=2),
    Kernel(3001, 1),
    Kernel(1001, 3),
    Kernel(20, 8, 1_000_000),
    Kernel(5001, 8, 20, "tanh"),
    Kernel(301, 100, 999, "tanh", outputs=10),
    Curvature(333, 3001, 3, outputs=10),
    Curvature(200_000, 20, 8),
    Curvature(20, 200_000, 8),
    Curvature(513, 2001, 300, "relu"),
    Curvature(91, 6001, 120, matrix="fisher"),
    Langevin(1),
    Langevin(1001, 3),
    Langevin(50, 1000),
    Langevin(1501, 2, pairs=True),
    FokkerPlanck(1001, 1, 2e-5),
    FokkerPlanck(61, 3, 1e-2),
    Sources(3, 500_000),
    Sources(101, 20_001),
    Fit(7, 301, 3, 2),
    Fit(201, 500, 9, 5),
    Adaptive(7, 4),
    Adaptive(50, 29),
    KernelFlow(300, 5, 100),
    KernelFlow(3001, 20, 1000),
    KernelFlow(3001, 20, np.inf, 1e-6),
    Flow(90, 700, target=2),
    Flow(3002, 50, target=2),
    StiffFlow(7, 301, 3, noise=0.05, weight_decay=1e-8),
    StiffFlow(31, 777, 3, teachers=50),
    KinkedFlow(13, 41, 5),
    KinkedFlow(301, 11, 7),
    KinkedFlow(37, 5001, 6, error=1e-3, target=1),
    KinkedFlow(1501, 333, 17, error=1e-3, target=1),
]


def drawn(seed: int, count: int) -> list[Case]:
    """Shapes that nobody chose: N from 8 to 10⁶, n from 10 to 10⁵, d from 1 to 1,000."""
    rng, cases = np.random.default_rng(seed), list[Case]()

    def size(least: int, most: int) -> int:
        return round(least * (most / least) ** rng.random())

    while len(cases) < count:
        width, samples, dim = size(8, 10**6), size(10, 10**5), size(1, 1000)
        outputs, sigma = rng.choice([1, size(1, 10)]).item(), rng.choice(["relu", "tanh"]).item()
        batch = rng.choice([1, size(1, samples), samples]).item()
        whole = samples // batch * batch  # the peers slice their batches, and cannot wrap round
        descent = Descent(width, whole, dim, sigma, None if batch == whole else batch, outputs)
        case, entries = [
            (descent, width * batch),
            (descent, width * batch),
            (Curvature(width, samples, dim, sigma, outputs=outputs), width * samples),
            (
                Kernel(samples, dim, width, sigma, outputs),
                samples * outputs * max(width, samples * outputs),
            ),
        ][rng.integers(4)]
        # Within what the peers can hold, and do in seconds.
        if (
            max(entries, width * dim, samples * dim) < 2e7
            and entries * (dim + outputs) < 1e9
            and case.flops < 3e10
        ):
            cases.append(case)
    return cases
