"""An exception in a compiled function reaches the caller."""

import ctypes
import sys

import numpy as np
import pytest
import rhoflow as rf
from rhoflow import diffusion as df

POINTER = ctypes.POINTER(ctypes.c_double)


@ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
def well(x):
    if x > 1:
        raise ZeroDivisionError("past the wall")
    return x * x


@ctypes.CFUNCTYPE(None, ctypes.c_int, POINTER, POINTER)
def push(dim, x, out):
    if x[0] > 1:
        raise ZeroDivisionError("past the wall")
    out[0] = 1.0


def test_it_is_raised_on_a_grid_and_the_hook_is_put_back():
    hook, energy = sys.unraisablehook, df.Energy(well)
    with pytest.raises(ZeroDivisionError, match="past the wall"):
        df.stationary(energy, df.Grid([(-2, 2)], 20))
    assert sys.unraisablehook is hook
    assert energy.potential([[0.5]]) == 0.25


def test_a_run_ends_with_only_the_steps_before_it():
    energy = df.Energy(None, temperature=0, force=push)
    with pytest.raises(ZeroDivisionError, match="past the wall") as stop, rf.threads(2):
        df.simulate(energy, np.zeros((200, 1)), 2, step=0.125, record=5, seed=0)
    np.testing.assert_array_equal(stop.value.run["mean"][:, 0], [0, 0.5, 1])


def test_it_is_raised_from_numba():
    numba = pytest.importorskip("numba")
    inverse = numba.cfunc("float64(float64)")(lambda x: 1 / x)
    with pytest.raises(ZeroDivisionError):
        df.Function(inverse)([[1.0], [0.0]])
