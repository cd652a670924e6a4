"""One side of a comparison, in a process of its own, so that no two thread pools meet."""

import importlib
import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from .cases import Array, Case, FlowToAnError, Kernel

_VARIANTS = {
    "rhoflow": ("ours", "variants"),
    "numpy": ("peers.tiled_numpy", "variants"),
    "numba": ("peers.numba_loops", "variants"),
    "jax": ("peers.jax_scan", "variants"),
    "jax recipe": ("peers.jax_recipes", "variants"),
    "torch recipe": ("peers.torch_recipes", "variants"),
    "torch grokking": ("peers.torch_grokking", "variants"),
    "numpy pairs": ("peers.arc_cosine", "numpy_variants"),
    "jax pairs": ("peers.arc_cosine", "jax_variants"),
    "numpy kernel": ("peers.kernels", "numpy_variants"),
    "jax kernel": ("peers.kernels", "jax_variants"),
    "numpy kernel flow": ("peers.kernels", "flow_variants"),
    "numpy curvature": ("peers.curvature", "numpy_variants"),
    "jax curvature": ("peers.curvature", "jax_variants"),
    "jax langevin": ("peers.diffusion", "jax_variants"),
    "numba langevin": ("peers.diffusion", "numba_variants"),
    "py-pde": ("peers.diffusion", "pde_variants"),
    "scipy grid": ("peers.diffusion", "scipy_variants"),
    "picard": ("peers.sources", "picard_variants"),
    "fastica": ("peers.sources", "fastica_variants"),
    "adam": ("peers.optimisers", "adam_variants"),
    "l-bfgs": ("peers.optimisers", "lbfgs_variants"),
    "levenberg-marquardt": ("peers.optimisers", "marquardt_variants"),
    "numpy adaptive": ("peers.optimisers", "adaptive_variants"),
    "scipy": ("peers.ode_solvers", "scipy_variants"),
    "diffrax": ("peers.ode_solvers", "diffrax_variants"),
    "lsoda": ("peers.stiff_solvers", "lsoda_variants"),
    "bdf": ("peers.stiff_solvers", "bdf_variants"),
    "euler": ("peers.euler", "variants"),
}
# A rung of a ladder that takes this many seconds is timed only once, as noise is slight beside it.
_LONG = 5.0


def _timed(work: Any) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _climb(
    pipe: Connection, ladder: list[Callable[[], Array]], case: FlowToAnError, answer: Array
) -> None:
    """Stop at the first setting that gets the answer, then time it on request."""
    for work in ladder:
        started = time.perf_counter()
        predictions = work()
        seconds = time.perf_counter() - started
        distance = case.distance(predictions, answer)
        if distance <= case.error:
            break
    pipe.send(distance)
    while pipe.recv():
        pipe.send(seconds if seconds > _LONG else _timed(work))


def _serve(
    pipe: Connection, name: str, case: Case, dtype: str, answer: Array, error: float
) -> None:
    """Choose the fastest variant that gets the answer, then time it on request."""
    module, function = _VARIANTS[name]
    variants = getattr(importlib.import_module(f"bench.{module}"), function)(case, dtype)
    if isinstance(case, FlowToAnError):
        _climb(pipe, variants, case, answer)
        return
    distance = getattr(case, "error_of", lambda found: np.abs(found - answer).max())
    errors = [float(distance(work())) for work in variants]  # this also compiles
    right = [work for work, found in zip(variants, errors, strict=True) if found <= error]
    fastest = min(right, key=_timed, default=None) if len(right) != 1 else right[0]
    pipe.send(min(errors))
    while pipe.recv():
        if isinstance(case, Kernel):  # a virtual machine is erratic in mapping memory that lay idle
            fastest()
        pipe.send(_timed(fastest))


class Side:
    def __init__(self, name: str, case: Case, dtype: str, answer: Array, error: float) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(theirs, name, case, dtype, answer, error), daemon=True
        )
        self.process.start()
        theirs.close()
        found = self.pipe.recv()
        if not found <= error:
            raise SystemExit(f"{name} is off by {found:.1e} on '{case}' in {dtype}")

    def seconds(self) -> float:
        time.sleep(0.2)  # the last side's idle threads spin for about half of this
        self.pipe.send(True)
        return float(self.pipe.recv())

    def close(self) -> None:
        self.pipe.send(False)
        self.process.join()
