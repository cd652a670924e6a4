"""The core's L-BFGS memory, against the BFGS formula with dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rhoflow import _core

SHAPE, SIZE = (3, 7), 21


@pytest.mark.parametrize("pairs", [0, 1, 4, 9])
def test_the_recursion_is_bfgs_on_the_newest_pairs(pairs):
    rng = np.random.default_rng(pairs)
    root = rng.normal(size=(SIZE, 2 * SIZE))
    steps = rng.normal(size=(pairs, SIZE))
    changes = steps @ root @ root.T
    diagonal, gradient = rng.uniform(0.5, 2, SHAPE), rng.normal(size=SHAPE)
    memory = _core.Lbfgs(SHAPE, 4)
    for step, change in zip(steps, changes, strict=True):
        memory.remember(step.reshape(SHAPE), change.reshape(SHAPE))

    inverse = np.diag(diagonal.ravel())
    for step, change in zip(steps[-4:], changes[-4:], strict=True):
        turn = np.eye(SIZE) - np.outer(step, change) / (step @ change)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)

    assert len(memory) == min(pairs, 4)
    found = memory.inverse_hessian_times(gradient, lambda array: diagonal * array)
    assert_allclose(found, (inverse @ gradient.ravel()).reshape(SHAPE), rtol=0, atol=1e-13)


def test_only_pairs_of_positive_curvature_are_kept_until_cleared():
    memory, ones = _core.Lbfgs(SHAPE, 4), np.ones(SHAPE)
    for gain in (-1, 0, np.nan):
        memory.remember(ones, gain * ones)
    assert len(memory) == 0
    memory.remember(ones, 2 * ones)
    assert len(memory) == 1
    memory.clear()
    assert_array_equal(memory.inverse_hessian_times(ones, np.negative), -ones)


def test_arrays_of_another_shape_are_refused():
    memory, ones = _core.Lbfgs(SHAPE, 4), np.ones(SHAPE)
    with pytest.raises(ValueError, match="shapes"):
        memory.remember(ones, ones.T)
    with pytest.raises(ValueError, match="shapes"):
        memory.inverse_hessian_times(ones, np.ravel)
