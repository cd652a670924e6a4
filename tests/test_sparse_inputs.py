"""SciPy's sparse arrays and matrices give the results of their dense form."""

import pickle

import numpy as np
import pytest
import rhoflow as rf
from scipy import sparse

KINDS = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
]
X = np.eye(12, 40) - 2.5 * np.eye(12, 40, 7)
Y = np.arange(12.0)
NET = rf.Network.random(9, 40, bias=True, seed=0)


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_its_dense_form(kind, dtype):
    given = kind(X.astype(dtype))
    data = rf.Dataset(given, Y)
    assert type(data.X) is np.ndarray
    assert not data.X.flags.writeable
    np.testing.assert_array_equal(data.X, X.astype(dtype), strict=True)
    np.testing.assert_array_equal(NET(given), NET(X))
    np.testing.assert_array_equal(rf.velocity(NET, data), rf.velocity(NET, rf.Dataset(X, Y)))


@pytest.mark.parametrize("entries", [bool, np.int8, np.int64])
def test_whole_numbers_become_float64(entries):
    data = rf.Dataset(sparse.eye_array(12, 40, dtype=entries), Y)
    np.testing.assert_array_equal(data.X, np.eye(12, 40), strict=True)


def test_duplicates_are_summed_and_the_argument_is_left_alone():
    given = sparse.coo_array(([1.0, 2.0, 4.0, -4.0], ([0, 0, 1, 1], [1, 1, 0, 0])), shape=(2, 2))
    data = rf.Dataset(given, [0, 1])
    assert given.nnz == 4
    given.data[:] = 7
    np.testing.assert_array_equal(data.X, [[0, 3], [0, 0]])


def test_runs_kernels_and_pickles_take_them_too():
    given = sparse.csr_array(X)
    data = pickle.loads(pickle.dumps(rf.Dataset(given, Y)))
    for run in (
        rf.sgd(NET, data, steps=3, seed=0),
        rf.kernel_flow(rf.InfiniteNetwork(40), data, 1.0),
    ):
        np.testing.assert_array_equal(run.predict(given), run.predict(X))
        np.testing.assert_array_equal(run.final(given), run.final(X))
    np.testing.assert_array_equal(rf.ntk(NET, given), rf.ntk(NET, X))


@pytest.mark.parametrize("call", [NET, lambda given: rf.Dataset(given, Y)])
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (sparse.coo_array(([np.nan], ([3], [5])), (12, 40)), ValueError, "nan at row 3, column 5"),
        (sparse.csr_array(X * 1j), TypeError, "X must hold real numbers"),
        (sparse.csr_array((0, 40)), ValueError, "X has no rows"),
        (sparse.coo_array((10**10, 10**10)), MemoryError, "the dense form of X, of shape"),
    ],
)
def test_bad_ones_are_refused_by_name(call, given, error, message):
    with pytest.raises(error, match=message):
        call(given)


def test_sparse_targets_are_refused_by_name():
    with pytest.raises(TypeError, match=r"pass y\.toarray"):
        rf.Dataset(X, sparse.eye_array(12))
