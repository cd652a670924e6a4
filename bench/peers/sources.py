"""Picard and scikit-learn's FastICA."""

from collections.abc import Callable
from functools import partial

from ..cases import Array, Sources


def picard_variants(case: Sources, dtype: str) -> list[Callable[[], Array]]:
    from picard import picard

    def run() -> Array:
        whitening, turn, _ = picard(case.data.T, ortho=False, extended=False, random_state=0)
        return turn @ whitening

    return [run]


def fastica_variants(case: Sources, dtype: str) -> list[Callable[[], Array]]:
    from sklearn.decomposition import FastICA

    def run(solver: str) -> Array:
        return FastICA(whiten_solver=solver, random_state=0).fit(case.data).components_

    return [partial(run, solver) for solver in ("svd", "eigh")]
